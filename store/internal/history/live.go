package history

import (
	"bytes"

	"github.com/podtape/podtape/events"
	"github.com/podtape/podtape/store/internal/wire"
)

// liveSet knows the revision of every object now alive, and caches some whole.
type liveSet struct {
	objects map[string]*liveObject
	cached  int
}

// liveObject has only its Revision while Object is nil.
type liveObject struct {
	Version
	depth int
}

// liveSet reads the newest segment, where each path's last record says whether it lives.
func (r *Reader) liveSet() (*liveSet, error) {
	live := &liveSet{objects: map[string]*liveObject{}}
	if len(r.state.Segments) == 0 {
		return live, nil
	}
	prefix := objectsKey(nil, len(r.state.Segments)-1, "")
	for ok := r.it.SeekGE(prefix); ok && bytes.HasPrefix(r.it.Key(), prefix); ok = r.it.Next() {
		_, flags, _, err := splitRecord(r.it.Value())
		if err != nil {
			return nil, err
		}
		path, revision := pathOf(r.it.Key()), revisionOf(r.it.Key())
		if flags.Type() == events.Deleted {
			delete(live.objects, string(path))
		} else if object := live.objects[string(path)]; object != nil {
			object.Revision = revision
		} else {
			live.objects[string(path)] = &liveObject{Version: Version{Revision: revision}}
		}
	}
	if err := r.it.Error(); err != nil {
		return nil, err
	}
	return live, nil
}

// fetch returns the live object under path, whole, or nil if there is none.
func (l *liveSet) fetch(db *DB, state *State, path string) (*liveObject, error) {
	object := l.objects[path]
	if object == nil || object.Object != nil {
		return object, nil
	}
	err := db.Read(state, func(r *Reader) error {
		version, depth, err := r.rebuild(path, object.Revision, false)
		if err == nil && version.Revision != object.Revision {
			err = damaged(path, object.Revision, wire.ErrDamaged)
		}
		if err == nil {
			object.Version, object.depth = version, depth
			l.cached += cap(object.Object)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return object, nil
}

func (l *liveSet) update(path string, version Version, depth int) {
	object := l.objects[path]
	if object == nil {
		object = &liveObject{}
		l.objects[path] = object
	}
	l.cached -= cap(object.Object)
	if version.deleted() {
		delete(l.objects, path)
		return
	}
	version.Object = append(object.Object[:0], version.Object...)
	object.Version, object.depth = version, depth
	l.cached += cap(object.Object)
}

// evict drops cached objects at random, a quarter beyond need so that it runs seldom.
func (l *liveSet) evict(limit int) {
	if l.cached <= limit {
		return
	}
	for _, object := range l.objects {
		l.cached -= cap(object.Object)
		object.Object = nil
		if l.cached <= limit/4*3 {
			return
		}
	}
}
