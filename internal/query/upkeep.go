package query

type upkeepAPI interface{}

// Upkeep says how the history is kept within its limits.
type Upkeep struct{}
