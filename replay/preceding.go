package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/podtape/podtape/events"
	"github.com/podtape/podtape/internal/diff"
	"github.com/podtape/podtape/internal/kubejson"
	"github.com/podtape/podtape/store"
)

const (
	// shortlyBefore is how far back changes are looked for.
	shortlyBefore = 15 * time.Minute
	// Of each object the newest maxSteps are kept, of each step the first maxFields, and of all the newest maxChanges.
	maxSteps, maxFields, maxChanges = 3, 12, 30
	// maxValue is the longest value, in bytes, that a change quotes.
	maxValue = 4 << 10
	// maxFleet is the most nodes in which changes are sought for a pod that has none.
	maxFleet = 100
)

// aspect is the part of an object whose changes matter.
type aspect struct {
	key events.Key
	// view is a gjson path to the part. It spares most versions a full comparison.
	view string
	// keeps is given the path of each field that changed.
	keeps func(field string) bool
}

func under(field string, parents ...string) bool {
	return slices.ContainsFunc(parents, func(parent string) bool {
		rest, found := strings.CutPrefix(field, parent)
		return found && (rest == "" || rest[0] == '.' || rest[0] == '[')
	})
}

func nodeAspect(name string) aspect {
	return aspect{events.Key{Resource: "nodes", Name: name}, `[spec,status.conditions.#.status]`, func(field string) bool {
		return under(field, "spec.taints", "spec.unschedulable") && !strings.HasSuffix(field, ".timeAdded") ||
			under(field, "status.conditions") && strings.HasSuffix(field, "].status")
	}}
}

func podAspect(key events.Key) aspect {
	return aspect{key, "spec", func(field string) bool { return under(field, "spec") && field != "spec.nodeName" }}
}

// ownerAspect takes all of the spec, since a custom controller may keep its template anywhere in it.
func ownerAspect(key events.Key, cause Cause) aspect {
	return aspect{key, "spec", func(field string) bool {
		return under(field, "spec") && (field != "spec.replicas" || cause == CauseUnschedulable)
	}}
}

func configMapAspects(namespace string, pod []byte) (aspects []aspect) {
	const ofContainers = `.#.[envFrom.#.configMapRef.name,env.#.valueFrom.configMapKeyRef.name]`
	const names = `[volumes.#.configMap.name,volumes.#.projected.sources.#.configMap.name,containers` + ofContainers + `,initContainers` + ofContainers + `].@flatten:{"deep":true}`
	for _, name := range gjson.GetBytes(pod, "spec").Get(names).Array() {
		aspects = append(aspects, aspect{events.Key{Resource: "configmaps", Namespace: namespace, Name: name.Str}, "[data,binaryData]", func(field string) bool {
			return under(field, "data", "binaryData")
		}})
	}
	return aspects
}

func (c *casefile) findChanges(ctx context.Context) error {
	aspects, err := c.aspects(ctx)
	if err != nil {
		return err
	}
	opening, err := c.history.RevisionAt(c.From.Add(-shortlyBefore))
	if err != nil {
		return err
	}
	c.PrecededBy = []PriorChange{}
	seen := map[events.Key]bool{}
	for _, a := range aspects {
		if seen[a.key] || a.key.Name == "" {
			continue
		}
		seen[a.key] = true
		changes, err := c.changesOf(ctx, a, opening, c.entry.From.Revision-1)
		if err != nil {
			return fmt.Errorf("compare the versions of %s: %w", a.key, err)
		}
		c.PrecededBy = append(c.PrecededBy, changes...)
	}
	slices.SortStableFunc(c.PrecededBy, func(a, b PriorChange) int { return cmp.Compare(a.Revision, b.Revision) })
	c.PrecededBy = c.PrecededBy[max(len(c.PrecededBy)-maxChanges, 0):]
	return nil
}

func (c *casefile) aspects(ctx context.Context) (aspects []aspect, err error) {
	if c.Cause == CauseNodeLost {
		return []aspect{nodeAspect(c.Subject.Name)}, nil
	}
	for i := range min(len(c.Pods), witnessPods) {
		key := events.Key{Resource: "pods", Namespace: c.Pods[i].Namespace, Name: c.Pods[i].Name}
		pod, err := c.objectAt(key, max(c.entry.From.Revision-1, c.entry.Joined[i].Created))
		if err != nil {
			return nil, err
		}
		owners, err := c.ownersOf(key.Namespace, pod)
		if err != nil {
			return nil, err
		}
		aspects = slices.Concat(aspects, owners, configMapAspects(key.Namespace, pod), []aspect{podAspect(key)})
		if c.Cause != CauseUnschedulable {
			aspects = append(aspects, nodeAspect(c.Pods[i].Node))
		}
	}
	if c.Cause != CauseUnschedulable {
		return aspects, nil
	}
	var fleet []aspect
	for node, err := range c.history.List(ctx, store.Within("nodes", ""), c.entry.From.Revision) {
		if fleet = append(fleet, nodeAspect(node.Key.Name)); err != nil || len(fleet) > maxFleet {
			return aspects, err
		}
	}
	return append(aspects, fleet...), nil
}

// objectAt returns nil for what was not there, or not recorded.
func (c *casefile) objectAt(key events.Key, revision int64) ([]byte, error) {
	object, err := c.history.Get(key, revision)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	return object.JSON, err
}

// ownersOf returns the highest of an object's owners that is recorded, if any.
func (c *casefile) ownersOf(namespace string, object []byte) (top []aspect, err error) {
	for range maxOwners {
		references := gjson.GetBytes(object, "metadata.ownerReferences")
		owner := references.Get("#(controller==true)")
		if !owner.Exists() {
			owner = references.Get("0")
		}
		key := events.Key{Resource: kubejson.ResourceOf([]byte(owner.Raw)), Namespace: namespace, Name: owner.Get("name").Str}
		if key.Name == "" {
			break
		}
		if object, err = c.objectAt(key, c.entry.From.Revision); object == nil {
			break
		}
		top = []aspect{ownerAspect(key, c.Cause)}
	}
	// A ReplicaSet's template never changes, and it need not be recorded for its Deployment to be known.
	if c.Subject.Kind == "Deployment" {
		top = []aspect{ownerAspect(events.Key{Resource: "deployments.apps", Namespace: namespace, Name: c.Subject.Name}, c.Cause)}
	}
	return top, err
}

// changesOf returns how an aspect changed after one revision, up to another.
func (c *casefile) changesOf(ctx context.Context, a aspect, after, upTo int64) ([]PriorChange, error) {
	before, err := c.objectAt(a.key, after)
	if err != nil {
		return nil, err
	}
	var steps [][]PriorChange
	shown := gjson.GetBytes(before, a.view).Raw
	for version, err := range c.history.Versions(ctx, a.key, after+1, upTo) {
		if err != nil {
			return nil, err
		}
		var step []PriorChange
		base, view := PriorChange{Revision: version.Revision, Time: version.Time, Resource: a.key.Resource, Namespace: a.key.Namespace, Name: a.key.Name}, gjson.GetBytes(version.Object, a.view).Raw
		switch {
		case version.Type == events.Deleted && a.key.Resource == "configmaps":
			base.Op = string(diff.Remove)
			step = []PriorChange{base}
		case version.Revision == version.CreateRevision && a.key.Resource == "pods":
			steps = nil // They were another pod's.
		case before != nil && view != shown:
			if step, err = a.compare(base, before, version.Object); err != nil {
				return nil, err
			}
		}
		if before, shown = version.Object, view; len(step) > 0 {
			steps = append(steps[max(len(steps)-maxSteps+1, 0):], step)
		}
	}
	return slices.Concat(steps...), nil
}

func (a aspect) compare(change PriorChange, before, after []byte) (step []PriorChange, err error) {
	changes, err := diff.Between(before, after)
	for _, field := range changes {
		if !a.keeps(field.Path) || len(step) == maxFields {
			continue
		}
		change.Field, change.Op, change.Old, change.New, change.Manager = field.Path, string(field.Op), field.Old, field.New, field.Manager
		if max(len(field.Old), len(field.New)) > maxValue {
			change.Old, change.New = nil, nil
		}
		step = append(step, change)
	}
	return step, err
}
