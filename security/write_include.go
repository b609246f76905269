package security

import "slices"

// A read with include leaves out each pointer whose row the caller cannot read. Written back, such a
// value would lose pointers that the caller never saw.

// checkKeepsUnread refuses a new value that lacks pointers in just the way that such a read would.
func (w *valueWriter) checkKeepsUnread(edit Edit, written *printedValue) error {
	if edit.old.isLeaf() || edit.old.kind != edit.next.kind {
		return nil
	}
	after := placeOf(edit.Path, edit.next)
	included := map[*place]bool{}
	markIncluded(after, written, included)
	return w.checkDropped(placeOf(edit.Path, edit.old), after, included)
}

func markIncluded(at *place, written *printedValue, included map[*place]bool) {
	if isIncludedRow(written.value) {
		included[at] = true
	}
	for i, inner := range written.parts {
		if written.keys == nil {
			markIncluded(at.item(), inner, included)
		} else {
			markIncluded(at.member(written.keys[i]), inner, included)
		}
	}
}

func (w *valueWriter) checkDropped(before, after *place, included map[*place]bool) error {
	lost, err := w.losesUnread(before, after, included[after])
	if err != nil {
		return err
	}
	if lost {
		return Errorf(InvalidArgument,
			"%s holds pointers to rows that you cannot read, which a read with include leaves out, and this value "+
				"lacks them. To keep them, read the row without include and send that. To drop them, use "+
				`{"__op": "Remove", "objects": […]} on a list, or {"__op": "Delete"} on %s or "%[2]s.key".`,
			before, before.column())
	}
	for _, below := range before.order {
		// An include drops a pointer, and never the list or object around it.
		if next := after.counterpart(below); after.isSet {
			if err := w.checkDropped(below, next, included); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *valueWriter) losesUnread(before, after *place, hasIncludedRows bool) (bool, error) {
	keepsPointers := slices.ContainsFunc(after.kinds, isPointerKind)
	isReplaced := after.isSet && !after.isItem
	if !hasIncludedRows && (keepsPointers || isReplaced) {
		return false, nil
	}
	var dropped []Pointer
	for _, leaf := range before.leaves {
		if leaf.kind.Class != "" && after.held(digestOfPointer(leaf.pointer()), TypePointer) == nil {
			dropped = append(dropped, leaf.pointer())
		}
	}
	if hasIncludedRows && (len(dropped) > maxGuesses || countBlanked(before) > countBlanked(after)) {
		return true, nil
	}
	if len(dropped) == 0 {
		return false, nil
	}
	dropped = dropped[:min(len(dropped), maxGuesses)]
	found, err := w.evidence.readable(dropped)
	if hasIncludedRows {
		return !every(dropped, func(pointer Pointer) bool { return slices.Contains(found, pointer) }), err
	}
	// The read would have shown any row that can be found, so then the caller meant to drop them all.
	return len(found) == 0, err
}

func countBlanked(at *place) (count int) {
	for _, leaf := range at.leaves {
		if leaf.blanked {
			count++
		}
	}
	return count
}
