// Package cloudcode finds the functions that an app's Cloud Code defines, and their parameters, by
// reading its source. It follows names through variables, imports and helpers. It must run none of
// the code, and opens no file outside the folder that it is given.
package cloudcode

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"slices"
)

// Findings is what a folder of Cloud Code shows. Its text is the source's, and may hold any character.
type Findings struct {
	// Files is how many source files were read.
	Files int
	// Functions are in the order of their names.
	Functions []*Function
	// Gaps are sentences on what could not be read, and so may define more functions.
	Gaps []string
}

// Function is one name that Parse.Cloud.define is given.
type Function struct {
	Name string
	// Files are those that define it. The rest is from the last definition, as in Parse Server.
	Files []string
	// Params has the validator's fields first, and then what the handler reads.
	Params []*Param
	// Headers are those of the request that the handler reads.
	Headers []string
	// NeedsMaster is set by the validator's requireMaster.
	NeedsMaster bool
	// Unread is set if the handler was not found.
	Unread bool
	// MayTakeMore is set if the parameters go to code that was not read.
	MayTakeMore bool
}

// Param is a member of request.params.
type Param struct {
	Name string
	// Type is string, number, boolean, array or object, or "" if nothing shows it.
	Type     string
	Required bool
	// Values, unless empty, are the only ones that the validator allows.
	Values  []json.RawMessage
	Default json.RawMessage
}

// Scan reads the JavaScript and TypeScript in a folder.
func Scan(ctx context.Context, folder fs.FS) (*Findings, error) {
	r := newReader()
	if err := r.parseFolder(ctx, folder); err != nil {
		return nil, err
	}
	r.readAll()
	byName := func(a, b *Function) int { return cmp.Compare(a.Name, b.Name) }
	return &Findings{
		Files:     len(r.modules),
		Functions: slices.SortedFunc(maps.Values(r.functions), byName),
		Gaps:      r.gaps,
	}, nil
}

const (
	// maxParams and maxGaps are far more than an app has, and bound what is printed.
	maxParams = 200
	maxGaps   = 200
)

// param returns the Param of that name, which it adds if need be.
func (f *Function) param(name string) *Param {
	for _, param := range f.Params {
		if param.Name == name {
			return param
		}
	}
	param := &Param{Name: name}
	if len(f.Params) == maxParams {
		f.MayTakeMore = true
		return param
	}
	f.Params = append(f.Params, param)
	return param
}

// suggestType keeps an earlier type, since the validator's comes first.
func (p *Param) suggestType(name string) { p.Type = cmp.Or(p.Type, name) }

func (r *reader) reportGap(format string, args ...any) {
	gap := fmt.Sprintf(format, args...)
	switch {
	case len(r.gaps) > maxGaps || slices.Contains(r.gaps, gap):
	case len(r.gaps) == maxGaps:
		r.gaps = append(r.gaps, "There is more that could not be read.")
	default:
		r.gaps = append(r.gaps, gap)
	}
}
