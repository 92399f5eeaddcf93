package app

// ProbeOptions says where probes and metrics are served.
type ProbeOptions struct{}

func (s *server) addProbes() error { return nil }
