package query

import (
	"context"
	"errors"
	"time"

	"github.com/podtape/podtape/store"
)

const (
	shownDamage  = 200
	shownObjects = 20

	// What to do about damage, by where it is.
	restoreAdvice = `Restore a backup into a new folder with "podtape restore", and keep this one until you have. Check the disk.`
	readingAdvice = `Reads of what is listed fail. The rest can be read, and saved with "podtape export --from --to". ` + restoreAdvice
	rebuildAdvice = `The history is sound. The timelines are being derived from it again, so there is nothing to do but check the disk.`
)

// Verification is what a check of a whole store has found.
type Verification struct {
	FirstRevision int64    `json:"firstRevision"`
	Revision      int64    `json:"revision"`
	Versions      int64    `json:"versions" doc:"How many were rebuilt and checked."`
	Bytes         int64    `json:"bytes" doc:"The size of the history's tables."`
	Damage        []Damage `json:"damage" doc:"The first 200 faults. Empty if the store is sound."`
	DamageCount   int      `json:"damageCount"`
	Advice        string   `json:"advice,omitempty"`
}

// Damage is one fault.
type Damage struct {
	Part         string    `json:"part" enum:"history,timelines"`
	File         string    `json:"file,omitempty" doc:"A path within the data folder."`
	Problem      string    `json:"problem"`
	FromRevision int64     `json:"fromRevision,omitempty" doc:"The first at which reads may fail."`
	ToRevision   int64     `json:"toRevision,omitempty"`
	From         time.Time `json:"from,omitzero"`
	To           time.Time `json:"to,omitzero"`
	Objects      []string  `json:"objects,omitempty" doc:"The first 20 that are known to be affected, as resource/namespace/name."`
	ObjectCount  int       `json:"objectCount,omitempty"`
}

// Verify checks the log, the history and the timelines. Damage is in its result, and no error.
func (s *Service) Verify(ctx context.Context) (*Verification, error) {
	checked, err := s.Store.Verify(ctx)
	if err != nil {
		return nil, err
	}
	found := &Verification{FirstRevision: checked.FirstRevision, Revision: checked.Revision, Versions: checked.Versions, Bytes: checked.Bytes, Damage: []Damage{}}
	for _, fault := range checked.Faults {
		damage := Damage{
			Part: "history", File: fault.File, Problem: fault.Problem,
			FromRevision: fault.From, ToRevision: fault.To, From: fault.FromTime, To: fault.ToTime, ObjectCount: len(fault.Keys),
		}
		for _, key := range fault.Keys[:min(len(fault.Keys), shownObjects)] {
			damage.Objects = append(damage.Objects, key.String())
		}
		if fault.From > 0 {
			found.add(damage, readingAdvice)
		} else {
			found.add(damage, restoreAdvice)
		}
	}
	return found, s.verifyTimelines(ctx, found)
}

func (s *Service) verifyTimelines(ctx context.Context, found *Verification) error {
	findings, err := s.Timelines.Verify(ctx)
	for _, finding := range findings {
		found.add(Damage{Part: "timelines", Problem: finding}, rebuildAdvice)
	}
	if errors.Is(err, store.ErrDamaged) {
		found.add(Damage{Part: "timelines", Problem: "they cannot be compared with a damaged history"}, restoreAdvice)
		return nil
	}
	return err
}

// add keeps the first advice, so the graver faults must come first.
func (v *Verification) add(damage Damage, advice string) {
	if v.DamageCount++; v.DamageCount <= shownDamage {
		v.Damage = append(v.Damage, damage)
	}
	if v.Advice == "" {
		v.Advice = advice
	}
}

// Unopened turns the error of a store that is too damaged to open into a verification. It returns nil for any other.
func Unopened(err error) *Verification {
	if !errors.Is(err, store.ErrDamaged) {
		return nil
	}
	found := new(Verification)
	found.add(Damage{Part: "history", Problem: err.Error()}, "The store does not open, so no more of it was checked. "+restoreAdvice)
	return found
}
