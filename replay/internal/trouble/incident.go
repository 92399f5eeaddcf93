package trouble

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/podtape/podtape/replay/internal/codec"
	"github.com/podtape/podtape/replay/internal/fold"
)

// IDLength is the length of an incident's ID, in hexadecimal digits.
const IDLength = 12

// Onset is the event at which trouble first showed.
type Onset struct {
	fold.Stamp
	// Earlier means that the event was the object's first.
	Earlier bool
}

// Member is a pod that an incident affects.
type Member struct {
	Namespace, Name string
	// Created is the revision of the pod's first event.
	Created   int64
	Container string
}

// Entry is what one revision did to an incident.
type Entry struct {
	ID string
	// Opened is the revision of the incident's first entry. Only that one packs Subject, Cause and From.
	Opened, Revision int64
	Subject          fold.Subject
	Cause            string
	From             Onset
	Joined           []Member

	// These are totals.
	Members  int
	To       int64
	Outcome  Outcome
	Resolved bool
}

// Code packs or unpacks an entry, all but its ID and Revision. To unpack any
// entry but the first, the Entry must hold an earlier one.
func (e *Entry) Code(c *codec.Codec) {
	if c.Offset(&e.Opened, e.Revision); e.Opened == e.Revision {
		c.Text(&e.Cause, &e.Subject.Kind, &e.Subject.Namespace, &e.Subject.Name)
		c.UID(&e.Subject.UID)
		c.Offset(&e.From.Revision, e.Opened)
		c.Int64(&e.From.Nanos)
		c.Flags(&e.From.Earlier)
	}
	joined := make([]Member, c.Length(len(e.Joined)))
	copy(joined, e.Joined)
	for i := range joined {
		c.Text(&joined[i].Namespace, &joined[i].Name, &joined[i].Container)
		c.Offset(&joined[i].Created, e.Opened)
	}
	e.Joined = joined
	c.Int(&e.Members)
	ended := e.To != 0
	if c.Flags(&ended, &e.Resolved); ended {
		c.Offset(&e.To, e.From.Nanos)
		c.Int((*int)(&e.Outcome))
	} else {
		e.To = 0
	}
}

// incidentKey has a UID only for a pod: a Deployment that is deduced from its pods' names has none to give.
type incidentKey struct{ Cause, Kind, Namespace, Name, UID string }

func keyOf(subject fold.Subject, cause string) incidentKey {
	key := incidentKey{Cause: cause, Kind: subject.Kind, Namespace: subject.Namespace, Name: subject.Name}
	if subject.Kind == "Pod" {
		key.UID = subject.UID
	}
	return key
}

type incident struct {
	Alarm alarm
	Entry Entry
	// Active counts the troubles that hold it open, and Last is when the newest of the others ended.
	Active int
	Last   int64
}

func (i *incident) key() incidentKey { return keyOf(i.Entry.Subject, i.Entry.Cause) }

func (d *Detector) adoptIncident(i *incident) {
	d.Open[i.key()] = i
	// A pod's alarm for the same instant comes first, and keeps the incident open.
	d.alarms.add(&i.Alarm, "~"+i.Entry.ID, func() { d.resolve(i) })
}

func idOf(subject fold.Subject, cause string, from int64) string {
	identity := cmp.Or(subject.UID, subject.Kind+"/"+subject.Namespace+"/"+subject.Name)
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %d", identity, cause, from))
	return hex.EncodeToString(sum[:IDLength/2])
}

// hold keeps the subject's incident of a cause open until release. It opens one if need be.
func (d *Detector) hold(subject fold.Subject, cause string, since Onset) *incident {
	i := d.Open[keyOf(subject, cause)]
	if i == nil {
		i = &incident{Entry: Entry{ID: idOf(subject, cause, since.Nanos), Opened: d.At.Revision, Subject: subject, Cause: cause, From: since}}
		d.adoptIncident(i)
	}
	if i.Active++; i.Active == 1 {
		d.alarms.set(&i.Alarm, 0)
		d.edit(i).To = 0
	}
	return i
}

func (d *Detector) release(i *incident, at int64, outcome Outcome) {
	i.Last = max(i.Last, at)
	if i.Active--; i.Active == 0 {
		entry := d.edit(i)
		entry.To, entry.Outcome = i.Last, outcome
		d.alarms.set(&i.Alarm, i.Last+i.key().linger(outcome))
	}
}

func (d *Detector) enlist(i *incident, members ...Member) {
	for _, member := range members {
		if p := d.Pods[member.Created]; p != nil && !p.newTo(i) {
			continue
		}
		entry := d.edit(i)
		if entry.Members++; entry.Members <= MaxMembers {
			entry.Joined = append(entry.Joined, member)
		}
	}
}

// settle resolves an incident that has ended, without waiting for more.
func (d *Detector) settle(key incidentKey) {
	if i := d.Open[key]; i != nil && i.Active == 0 {
		d.alarms.set(&i.Alarm, d.now)
	}
}

func (d *Detector) resolve(i *incident) {
	d.edit(i).Resolved = true
	delete(d.Open, i.key())
}

// edit returns the incident's entry for this revision.
func (d *Detector) edit(i *incident) *Entry {
	if i.Entry.Revision != d.At.Revision {
		i.Entry.Revision, i.Entry.Joined = d.At.Revision, nil
		d.entries = append(d.entries, &i.Entry)
	}
	return &i.Entry
}
