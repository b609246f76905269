package pipeline

import (
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// MongoDB parses and optimises a join's pipeline anew for each outer row. So a join that only follows a
// pointer keeps just the View's filter there, and the very next stage projects the row that it found.

// foundRow is how a projection in [flow.projectFound] refers to the stored row.
const foundRow = "$$row."

// columnKeepingStages leave each column as it is, or put another shape in its place.
var columnKeepingStages = []string{"$match", "$sort", "$limit", "$skip", "$sample", "$unset", "$lookup"}

// noteStage forgets the source's row after a stage that could make a list of a column.
func (f *flow) noteStage(name string) {
	if !slices.Contains(columnKeepingStages, name) {
		f.sourceRow = nil
	}
}

// followsOnePointer reports whether a join finds at most one stored row, and runs nothing of the
// caller's on it. With more rows, their hidden columns would decide whether they fit in a document.
func (j *join) followsOnePointer(f *flow) bool {
	local := f.doc.member(j.localField)
	isColumn := local.is(security.TypePointer) && local == f.sourceRow.member(j.localField)
	isBare := len(j.stages) == 0 && len(j.variables) == 0 && !strings.Contains(j.as, ".")
	return isColumn && isBare && j.foreignField == groupKey && !j.isInline()
}

// projectFound replaces the stored rows in a field with their projection.
func (f *flow) projectFound(field string, row any) {
	// MongoDB takes a $set of this $map for a renaming, and moves later filters ahead of it, onto the
	// stored rows. A $limit is no barrier here, since an earlier $sort would absorb it.
	projected := op("$map", document("input", "$"+field, "as", "row", "in", row))
	f.emit("$replaceWith", op("$mergeObjects", "$$ROOT", document(field, projected)))
}
