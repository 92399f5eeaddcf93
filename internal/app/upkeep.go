package app

import "context"

// UpkeepOptions says how much history to keep.
type UpkeepOptions struct{}

func (s *server) addUpkeep(context.Context) error { return nil }
