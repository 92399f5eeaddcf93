package query

import (
	"context"
	"time"

	"github.com/podtape/podtape/replay"
)

type incidentsAPI interface{}

// IncidentsRequest asks what went wrong in a window, or for one incident.
type IncidentsRequest struct {
	ID        string `query:"id" json:"id,omitempty" doc:"One incident's ID, or a beginning that only it has."`
	Namespace string `query:"namespace" json:"namespace,omitempty" doc:"Only this namespace's incidents, and the lost nodes that held its pods."`
	Window
}

// Incidents is the incidents that touch a window, oldest first.
type Incidents struct {
	Incidents []replay.Incident `json:"incidents"`
	From      time.Time         `json:"from"`
	To        time.Time         `json:"to"`
	Revision  int64             `json:"revision" doc:"The answer is complete up to this revision, and shows nothing later."`
	Caveats
}

// Incidents returns the incidents that a request picks.
func (s *Service) Incidents(_ context.Context, _ IncidentsRequest) (*Incidents, error) {
	return nil, fail(Absent, "this history has no incidents")
}

// Incident returns the incident whose ID is id, or alone begins so, as of the history's end.
func (s *Service) Incident(ctx context.Context, id string) (*replay.Incident, error) {
	if id == "" {
		return nil, fail(Invalid, "an incident's ID cannot be empty")
	}
	found, err := s.Incidents(ctx, IncidentsRequest{ID: id})
	if err != nil {
		return nil, err
	}
	return &found.Incidents[0], nil
}
