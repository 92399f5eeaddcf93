package replay

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// story writes a history in which nothing is named as in the shop.
type story struct{ *fixture }

func newStory(t *testing.T) story {
	t.Parallel()
	return story{newFixture(t)}
}

// at moves the clock to so long after noon, and puts objects.
func (s story) at(offset string, objects ...object) {
	s.now = noon.Add(must(time.ParseDuration(offset)))
	for _, o := range objects {
		s.put(o)
	}
}

// tick lets the log's time reach an offset, by an event that concerns nobody.
func (s story) tick(offset string) {
	s.at(offset, newObject("v1", "Service", "tick").with("spec.at", offset))
}

func (s story) report(about object, eventType, reason, message string) {
	name := fmt.Sprint("event-", s.history.Revision())
	s.put(newEvent(name, about, reason, message, s.now).with("type", eventType, "involvedObject.fieldPath", "spec.containers{main}"))
}

func (f *fixture) incidents(query IncidentQuery) []Incident {
	incidents := []Incident{}
	for incident, err := range f.Incidents(f.Context(), query) {
		incidents = append(incidents, must(incident, err))
	}
	return incidents
}

func headline(i Incident) string {
	return fmt.Sprintf("%s %s/%s %s: %s", i.Cause, i.Subject.Kind, i.Subject.Name, period(Span{From: i.From, To: i.To}), i.Summary)
}

// expect also checks that a detector that is saved and loaded, or rebuilt, says the same.
func (s story) expect(headlines ...string) []Incident {
	s.Helper()
	found := s.incidents(IncidentQuery{})
	equal(s, "incidents", each(found, headline), headlines)
	check(s.Rebuild(s.Context()))
	s.reopen()
	equal(s, "incidents after a rebuild", s.incidents(IncidentQuery{}), found)
	return found
}

func conditions(list ...string) (built []object) {
	for _, text := range list {
		parts := strings.SplitN(text+"  ", " ", 4)
		built = append(built, object{"type": parts[0], "status": parts[1], "reason": parts[2], "message": strings.TrimSpace(parts[3])})
	}
	return built
}

func (o object) in(restarts int, ready bool, state, last object) object {
	status := object{"name": "main", "image": "web:1", "restartCount": restarts, "ready": ready, "started": state["running"] != nil, "state": state, "lastState": last}
	if exit, found := last["terminated"].(object); found {
		exit["finishedAt"] = noon.Add(time.Duration(restarts) * time.Second)
	}
	shown := conditions("Ready True", "ContainersReady True")
	if !ready {
		shown = conditions("Ready False ContainersNotReady", "ContainersReady False")
	}
	return o.with("status.containerStatuses", []object{status}, "status.conditions", shown)
}

func running() object              { return object{"running": object{}} }
func waiting(reason string) object { return object{"waiting": object{"reason": reason}} }
func exited(code int, reason string) object {
	return object{"terminated": object{"exitCode": code, "reason": reason}}
}

func (o object) healthy() object { return o.in(0, true, running(), nil) }
func (o object) unready() object { return o.in(0, false, running(), nil) }
func (o object) blocked(reason string) object {
	return o.with("status.phase", "Pending").in(0, false, waiting(reason), nil)
}
func (o object) upAgain(restarts int) object {
	return o.in(restarts, true, running(), exited(1, "Error"))
}
func (o object) backingOff(restarts int) object {
	return o.in(restarts, false, waiting("CrashLoopBackOff"), exited(1, "Error"))
}
func (o object) ended(phase string, code int) object {
	return o.with("status.phase", phase).in(0, false, exited(code, "Error"), nil)
}

// muted is what the node controller makes of a ready pod.
func (o object) muted() object {
	return o.healthy().with("status.conditions", conditions("Ready False", "ContainersReady True"))
}

func (o object) disrupted(reason string) object {
	return o.healthy().with("status.conditions", conditions("Ready True", "DisruptionTarget True "+reason))
}

func (o object) deletingAt(deadline time.Time) object {
	return o.with("metadata.deletionTimestamp", deadline, "metadata.deletionGracePeriodSeconds", 30)
}
