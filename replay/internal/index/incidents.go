package index

import (
	"slices"
	"strings"

	"github.com/podtape/podtape/replay/internal/trouble"
)

func entriesKey(id string) key { return newKey(entrySpace).text(id) }

// numberAndID splits a key that ends in a number and an incident's ID.
func (k key) numberAndID() (int64, string) {
	id := len(k) - trouble.IDLength - 1
	return k[:id].lastNumber(0), string(k[id : len(k)-1])
}

// Incidents returns the IDs of those that had opened by revision to, and had not been resolved before revision from.
func (r *Reader) Incidents(from, to int64) (ids []string) {
	r.nearWindow(incidentSpace, from, to, func(found key, lasts bool) {
		opened, id := found.numberAndID()
		var length int64
		if c := r.value(); !lasts {
			c.Int64(&length)
			r.check(&c)
		}
		if lasts || opened+length >= from {
			ids = append(ids, id)
		}
	})
	slices.Sort(ids)
	return slices.Compact(ids)
}

// IncidentsLike returns the IDs that begin with a prefix.
func (r *Reader) IncidentsLike(prefix string) (ids []string) {
	if strings.Trim(prefix, "0123456789abcdef") != "" {
		return nil
	}
	scope := append(newKey(entrySpace), prefix...)
	for from := scope; r.first(from, scope.end()); {
		id := key(r.it.Key()).texts(1)[0]
		ids, from = append(ids, id), entriesKey(id).end()
	}
	return ids
}

// News is an incident's opening or resolution, or both.
type News struct {
	Revision int64
	ID       string
}

// News returns what there was from one revision to another, in order.
func (r *Reader) News(from, to int64) (news []News) {
	for found := range r.scan(newKey(newsSpace).number(from), newKey(newsSpace).number(to+1)) {
		revision, id := found.numberAndID()
		news = append(news, News{revision, id})
	}
	return news
}

// Incident sums up an incident's entries as far as a revision. It reads the
// last, and only as many of the first as it takes to list the pods.
func (r *Reader) Incident(id string, revision int64) (sum trouble.Entry, known bool) {
	prefix := entriesKey(id)
	read := func(entry *trouble.Entry) {
		c := r.value()
		entry.Revision, entry.Joined = key(r.it.Key()).lastNumber(0), nil
		entry.Code(&c)
		r.check(&c)
	}
	if !r.first(prefix, prefix.at(revision+1)) {
		return sum, false
	}
	sum.ID = id
	read(&sum)
	if r.last(prefix, prefix.at(revision+1)) {
		read(&sum)
	}
	sum.Joined = nil
	for range r.scan(prefix.at(sum.Opened), prefix.at(revision+1)) {
		var entry trouble.Entry
		read(&entry)
		if sum.Joined = append(sum.Joined, entry.Joined...); len(sum.Joined) >= min(sum.Members, trouble.MaxMembers) {
			break
		}
	}
	return sum, r.err == nil
}
