// Package compactjson encodes results in as few characters as JSON allows.
package compactjson

import (
	"bytes"
	"encoding/json"
)

// WithList is an object that ends in a list of values which are already valid, compact JSON.
// They are copied, where encoding/json would parse each again.
type WithList struct {
	// Head is a struct with at least one member, and Key needs no escaping.
	Head  any
	Key   string
	Items []json.RawMessage
}

// Marshal is [json.Marshal] without the escapes for HTML, and for a [WithList] too.
func Marshal(value any) ([]byte, error) {
	if list, ok := value.(WithList); ok {
		return list.marshal()
	}
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n")), err
}

func (w WithList) marshal() ([]byte, error) {
	head, err := Marshal(w.Head)
	if err != nil {
		return nil, err
	}
	opening := `,"` + w.Key + `":[`
	size := len(head) + len(opening) + len("]")
	for _, item := range w.Items {
		size += len(item) + len(",")
	}
	out := make([]byte, 0, size)
	out = append(out, bytes.TrimSuffix(head, []byte("}"))...)
	out = append(out, opening...)
	for i, item := range w.Items {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, item...)
	}
	return append(out, "]}"...), nil
}
