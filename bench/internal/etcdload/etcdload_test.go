package etcdload

import (
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"

	"github.com/podtape/podtape/events"
)

func TestAKeyKeepsItsWriterAndItsOrder(t *testing.T) {
	random, want := rand.New(rand.NewPCG(1, 2)), map[string][]string{}
	var history []events.Event
	for i := range 2000 {
		event := events.Event{Key: events.Key{Resource: "pods", Name: strconv.Itoa(i/20 + random.IntN(40))}, Object: []byte(strconv.Itoa(i))}
		history, want[Key(event.Key)] = append(history, event), append(want[Key(event.Key)], string(event.Object))
	}
	shape, got := Shape{Writers: 3, Operations: 8}, map[string][]string{}
	last := map[string][2]int{}
	for writer, transactions := range Prepare(history, shape) {
		for place, transaction := range transactions {
			if len(transaction.Success) > shape.Operations {
				t.Fatalf("a transaction has %d operations", len(transaction.Success))
			}
			for _, op := range transaction.Success {
				key := string(op.GetRequestPut().Key)
				if before, found := last[key]; found && (before[0] != writer || before[1] == place) {
					t.Fatalf("%s has two writers, or is twice in a transaction", key)
				}
				last[key], got[key] = [2]int{writer, place}, append(got[key], string(op.GetRequestPut().Value))
			}
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Error("some key's events are missing or out of order")
	}
}
