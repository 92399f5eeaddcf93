package httpapi

import (
	"fmt"
	"net/http"
)

func (s *server) addPage() {
	s.mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "podtape %s\n\nThe JSON API is under /v1/, and described at /openapi.json.\n", s.Version)
	})
}
