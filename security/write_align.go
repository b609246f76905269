package security

import "slices"

// maxPairings bounds the search for the members of a list that were edited.
const maxPairings = 250_000

// alignItems returns, for each written member of a list, the stored one that it came from, or nil.
func alignItems(at *place, written []*printedValue, stored []*part) ([]*part, error) {
	stored = slices.DeleteFunc(slices.Clone(stored), func(item *part) bool { return item.hidden })
	origins := make([]*part, len(written))
	if len(stored) == 0 {
		return origins, nil
	}
	if err := alignUnchanged(at, written, stored, origins); err != nil {
		return nil, err
	}
	alignEdited(written, stored, origins)
	return origins, nil
}

// alignUnchanged finds the members that print as stored ones do. Those that print alike keep their order.
func alignUnchanged(at *place, written []*printedValue, stored, origins []*part) error {
	storedByPrint := groupByPrint(stored)
	positions := map[digest][]int{}
	for i, item := range written {
		positions[item.digest] = append(positions[item.digest], i)
	}
	for i, item := range written {
		alike := storedByPrint[item.digest]
		sent := positions[item.digest]
		if len(alike) == 0 || sent[0] != i {
			continue
		}
		if len(sent) != len(alike) && !allSame(alike) {
			sent = inPlace(sent, item, stored, len(written))
			alike = partsAt(stored, sent)
		}
		if len(alike) == 0 || (len(sent) > len(alike) && alike[0].blanked) {
			return errAlike(at, item, storedByPrint[item.digest])
		}
		for n, position := range sent {
			origins[position] = alike[min(n, len(alike)-1)]
		}
	}
	return nil
}

// inPlace returns the positions if the list is as long as it was and holds the value at each of them:
// then the others that printed alike were edited where they stood.
func inPlace(positions []int, item *printedValue, stored []*part, length int) []int {
	if length != len(stored) || !every(positions, func(i int) bool { return stored[i].printsAs(item) }) {
		return nil
	}
	return positions
}

func partsAt(parts []*part, positions []int) (picked []*part) {
	for _, i := range positions {
		picked = append(picked, parts[i])
	}
	return picked
}

func groupByPrint(parts []*part) map[digest][]*part {
	groups := map[digest][]*part{}
	for _, item := range parts {
		if item.hidden {
			continue
		}
		groups[item.prints[0]] = append(groups[item.prints[0]], item)
		if item.prints[1] != item.prints[0] {
			groups[item.prints[1]] = append(groups[item.prints[1]], item)
		}
	}
	return groups
}

func allSame(parts []*part) bool { return every(parts, parts[0].isSameAs) }

// errAlike refuses to choose among stored members that print alike.
func errAlike(at *place, written *printedValue, alike []*part) error {
	switch {
	case alike[0].blanked:
		return errBlanked(at)
	case slices.ContainsFunc(alike, func(p *part) bool { return p.fragile }):
		return errFragile(at.column())
	case alike[0].isLeaf():
		return errTwoReadings(at, written.value.String(), kindsOf(alike))
	}
	return Errorf(InvalidArgument,
		"%s holds members that print alike and differ in type. "+
			"In each that you send, write a Date as %s and text as %s.",
		at, spellAs(valueKind{Type: TypeDate}, "…"), spellAs(valueKind{Type: TypeString}, "…"))
}

func kindsOf(parts []*part) (kinds []valueKind) {
	for _, p := range parts {
		if !slices.Contains(kinds, p.kind) {
			kinds = append(kinds, p.kind)
		}
	}
	return kinds
}

// alignEdited pairs each remaining list or object with the remaining stored one that it shares most
// with or, failing that, with the one whose position it has.
func alignEdited(written []*printedValue, stored, origins []*part) {
	used := map[*part]bool{}
	var edited []int
	for i, origin := range origins {
		used[origin] = true
		if origin == nil && len(written[i].parts) > 0 {
			edited = append(edited, i)
		}
	}
	free := slices.DeleteFunc(slices.Clone(stored), func(item *part) bool { return used[item] || item.isLeaf() })
	if len(edited)*len(free) > maxPairings {
		free = nil
	}
	for _, i := range edited {
		origins[i] = nearest(written[i], free)
		used[origins[i]] = true
		free = slices.DeleteFunc(free, func(item *part) bool { return item == origins[i] })
	}
	if len(written) != len(stored) {
		return
	}
	for _, i := range edited {
		if origins[i] == nil && !used[stored[i]] {
			origins[i] = stored[i]
		}
	}
}

// nearest returns the one candidate that has most parts in common with a value, or nil if none stands out.
func nearest(written *printedValue, candidates []*part) *part {
	sent := map[memberPrint]bool{}
	for i, inner := range written.parts {
		sent[memberPrint{keyAt(written.keys, i), inner.digest}] = true
	}
	var best *part
	most := 0
	for _, candidate := range candidates {
		shared := sharedParts(sent, candidate)
		if shared == most {
			best = nil
		}
		if shared > most {
			best = candidate
			most = shared
		}
	}
	return best
}

type memberPrint struct {
	key     string
	printed digest
}

// sharedParts leaves blanked pointers out, which all print alike.
func sharedParts(sent map[memberPrint]bool, candidate *part) (shared int) {
	for i, inner := range candidate.parts {
		key := keyAt(candidate.keys, i)
		isSent := sent[memberPrint{key, inner.prints[0]}] || sent[memberPrint{key, inner.prints[1]}]
		isWithheld := inner.hidden || inner.blanked && inner.isLeaf()
		if isSent && !isWithheld {
			shared++
		}
	}
	return shared
}

// keyAt is empty for the members of a list.
func keyAt(keys []string, i int) string {
	if keys == nil {
		return ""
	}
	return keys[i]
}
