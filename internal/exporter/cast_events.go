package exporter

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/podtape/podtape/events"
	"github.com/podtape/podtape/internal/instant"
	"github.com/podtape/podtape/internal/kubejson"
	"github.com/podtape/podtape/replay"
	"github.com/podtape/podtape/store"
)

// eventSampling is half of the time for which a cluster keeps an Event by default.
const eventSampling = 30 * time.Minute

// addEvents adds the Events about a member, given its first and last versions. A pod's
// timeline has all of its own, and its owners' during its life. The rest are found by name.
func (c *cast) addEvents(ctx context.Context, m member, first, last store.Change) error {
	if m.key.Resource == pods {
		return c.addTimelineEvents(ctx, m)
	}
	// Its Events can go just before it does, when a namespace is emptied, or well after.
	end := c.info.LastTime
	if last.Type == events.Deleted {
		end = instant.Earliest(end, last.Time.Add(eventLag))
	}
	moments := []time.Time{first.Time.Add(eventLead), last.Time.Add(-eventLead), last.Time}
	for at := end; at.After(first.Time); {
		moments = append(moments, at)
		// A time without any events needs one look.
		revision, err := c.history.RevisionAt(at)
		if err != nil {
			return err
		}
		since, err := c.history.TimeOf(revision)
		if err != nil {
			return err
		}
		at = instant.Earliest(since, at.Add(-eventSampling))
	}
	kind := kubejson.Text(last.Object, "kind")
	for _, at := range moments {
		revision, err := c.history.RevisionAt(at)
		if err == nil {
			err = c.addNamedEvents(ctx, m, kind, min(revision, c.info.Revision))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *cast) addTimelineEvents(ctx context.Context, m member) error {
	for pod, err := range c.timelines.Pods(ctx, replay.Query{Revision: c.info.Revision, Namespace: m.key.Namespace, Name: m.key.Name}) {
		if err != nil {
			return err
		}
		if m.uid != "" && pod.UID != m.uid {
			continue
		}
		for _, event := range pod.Events {
			if err := c.addAt(ctx, event.Revision); err != nil {
				return err
			}
		}
	}
	return nil
}

// addNamedEvents relies on client-go, which names an Event after its object, a dot and the time.
func (c *cast) addNamedEvents(ctx context.Context, m member, kind string, revision int64) error {
	for _, resource := range c.info.Resources {
		if !isEvents(resource.Name) {
			continue
		}
		for _, namespace := range slices.Compact([]string{cmp.Or(m.key.Namespace, "default"), cmp.Or(m.key.Namespace, "kube-system")}) {
			prefix := events.Key{Resource: resource.Name, Namespace: namespace, Name: m.key.Name}.String()
			for object, err := range c.history.List(ctx, store.Range{Start: prefix + ".", End: prefix + "/"}, revision) { // '/' follows '.'.
				if err != nil {
					return err
				}
				about := regarding(events.Event{Key: object.Key, Object: object.JSON})
				if about.kind == kind && about.name == m.key.Name && (m.uid == "" || about.uid == "" || about.uid == m.uid) {
					c.add(object.Key, kubejson.UID(object.JSON))
				}
			}
		}
	}
	return nil
}
