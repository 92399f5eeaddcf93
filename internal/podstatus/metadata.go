package podstatus

import (
	"math"
	"time"
	"unsafe"

	"github.com/tidwall/gjson"
)

// Metadata is what matters of the metadata of a pod or its owner.
type Metadata struct {
	UID     string
	Created time.Time
	// Deadline is the deletionTimestamp, which lies Grace after the request to delete.
	Deadline time.Time
	Grace    time.Duration
	// Labels and Annotations are left as JSON.
	Labels, Annotations string
	// Controller is the controlling owner, else the first owner, else zero.
	Controller Reference
}

// Reference names another object.
type Reference struct{ Kind, Name, UID string }

// Deleting reports whether the object's deletion has been requested.
func (m *Metadata) Deleting() bool { return !m.Deadline.IsZero() }

// ReadMetadata reads an object's metadata field.
func ReadMetadata(object gjson.Result) (metadata Metadata) {
	for key, value := range object.ForEach {
		switch key.Str {
		case "uid":
			metadata.UID = value.Str
		case "creationTimestamp":
			metadata.Created = Time(value)
		case "deletionTimestamp":
			metadata.Deadline = Time(value)
		case "deletionGracePeriodSeconds":
			metadata.Grace = time.Duration(Int(value)) * time.Second
		case "labels":
			metadata.Labels = value.Raw
		case "annotations":
			metadata.Annotations = value.Raw
		case "ownerReferences":
			metadata.Controller = readController(value)
		}
	}
	return metadata
}

func readController(owners gjson.Result) (chosen Reference) {
	for _, object := range owners.ForEach {
		var owner Reference
		controls := false
		for key, value := range object.ForEach {
			switch key.Str {
			case "kind":
				owner.Kind = value.Str
			case "name":
				owner.Name = value.Str
			case "uid":
				owner.UID = value.Str
			case "controller":
				controls = value.Type == gjson.True
			}
		}
		if owner.Name != "" && (controls || chosen.Name == "") {
			chosen = owner
		}
	}
	return chosen
}

// Parse is gjson.ParseBytes without the copy: what it returns shares object's memory.
func Parse(object []byte) gjson.Result {
	return gjson.Parse(unsafe.String(unsafe.SliceData(object), len(object)))
}

// Time returns an RFC 3339 time in UTC. It returns zero for anything else, and
// for the Unix epoch, which is how a runtime says that a container never started.
func Time(value gjson.Result) time.Time {
	if value.Str == "" {
		return time.Time{}
	}
	parsed, err := time.Parse(time.RFC3339, value.Str)
	if parsed = parsed.UTC(); err != nil || parsed.Unix() <= 0 || parsed.Year() > 9999 {
		return time.Time{}
	}
	return parsed
}

// Int returns a number that fits Kubernetes' 32 bits, or else zero.
func Int(value gjson.Result) int {
	if value.Num < math.MinInt32 || value.Num > math.MaxInt32 {
		return 0
	}
	return int(value.Num)
}

// list reads each object in an array.
func list[T any](array gjson.Result, read func(gjson.Result) T) (items []T) {
	if !array.IsArray() {
		return nil
	}
	for _, item := range array.ForEach {
		if item.IsObject() {
			items = append(items, read(item))
		}
	}
	return items
}
