package replay

import "time"

// Query selects pods. A pod must pass every field that is set; the zero Query
// selects every pod that ever lived.
type Query struct {
	// Revision is what the answer is as of: nothing later shows, so the answer
	// at a revision never changes. Zero means the store's newest.
	Revision int64
	// From keeps the pods that lived at or after it, and of their lists what
	// reaches that far. Spans keep their true times.
	From      time.Time
	Namespace string
	Name      string
	// Owner matches anywhere in a pod's chain of owners. Its Kind is compared
	// without regard to case, and an empty Kind matches any.
	Owner Owner
	Node  string
	// Selector is given the pod's last labels.
	Selector func(labels map[string]string) bool
	// SkipEvents leaves Pod.Events empty.
	SkipEvents bool
}
