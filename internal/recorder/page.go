package recorder

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/podtape/podtape/internal/kubejson"
)

const pageSize = 500

// page is a list response's metadata. All pages of a list share one snapshot.
type page struct{ version, next string }

// currentVersion returns the resourceVersion that the server has reached.
func (s *source) currentVersion(ctx context.Context) (string, error) {
	first, err := s.readPage(ctx, 1, "", func([]byte) error { return nil })
	return first.version, err
}

// readPage hands over a page's items as they arrive. Without a resourceVersion
// the request is a consistent read.
func (s *source) readPage(ctx context.Context, limit int, token string, each func(item []byte) error) (page, error) {
	ctx, cancel := context.WithTimeout(ctx, s.recorder.pace.page)
	defer cancel()
	query := url.Values{"limit": {strconv.Itoa(limit)}}
	if token != "" {
		query.Set("continue", token)
	}
	body, err := s.recorder.client.open(ctx, s.resource.path(s.namespace), query)
	if err != nil {
		return page{}, err
	}
	defer body.close()
	apiVersion := s.resource.groupVersion().String()
	result, err := decodePage(newDecoder(body), func(item []byte) error {
		return each(kubejson.WithType(item, apiVersion, s.resource.Kind))
	})
	if err != nil {
		return page{}, fmt.Errorf("read the list: %w", err)
	}
	return result, nil
}

func decodePage(decoder *jsontext.Decoder, each func(item []byte) error) (page, error) {
	var result page
	err := within(decoder, '{', '}', func() error {
		name, err := decoder.ReadToken()
		if err != nil {
			return err
		}
		field := name.String()
		if field == "items" && decoder.PeekKind() != 'n' {
			return within(decoder, '[', ']', func() error {
				item, err := decoder.ReadValue()
				if err != nil {
					return err
				}
				return each(bytes.Clone(item))
			})
		}
		value, err := decoder.ReadValue()
		if field == "metadata" {
			result = page{kubejson.Text(value, "resourceVersion"), kubejson.Text(value, "continue")}
		}
		return err
	})
	if err == nil && result.version == "" {
		err = errors.New("it has no resourceVersion")
	}
	return result, err
}

// within calls member for each member of the object or array that comes next.
func within(decoder *jsontext.Decoder, opening, closing jsontext.Kind, member func() error) error {
	token, err := decoder.ReadToken()
	if err != nil {
		return err
	}
	if token.Kind() != opening {
		return fmt.Errorf("found %v in place of %v", token.Kind(), opening)
	}
	for decoder.PeekKind() != closing {
		if err := member(); err != nil {
			return err
		}
	}
	_, err = decoder.ReadToken()
	return err
}
