package index

import (
	"slices"
)

const (
	// maxLeftOutBytes bounds the list of the rows that were left out. It holds about 100,000.
	maxLeftOutBytes = 12 << 20
	// maxListedKeyBytes is the longest ACL that the list keeps: some 60 readers.
	maxListedKeyBytes = 512
	// maxUnlistedAudiences bounds what is known of the rows that the list has no room for.
	maxUnlistedAudiences = 1000
)

// Gap is a row that a search can miss.
type Gap struct {
	ID string
	// Cut names the columns of which only the start is indexed. It is nil for a row that was left out.
	Cut []string
}

// Gaps is what an index lacks of a Selection. As with any suggestion, the caller may be unable to
// read these rows, and must not hear of them then.
type Gaps struct {
	Rows []Gap
	// HasMore is whether there are other such rows.
	HasMore bool
	// IsTooLarge is whether the selected rows that belong to no user are alone more than max_rows.
	IsTooLarge bool
}

// Any reports whether the index lacks anything.
func (g Gaps) Any() bool { return len(g.Rows) > 0 || g.HasMore }

// Gaps returns up to n selected rows that were left out, or cut in one of some columns.
func (t *table) Gaps(among Selection, columns []string, n int) Gaps {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if len(t.leftOut) == 0 && len(t.cut) == 0 && !t.unlisted.any() {
		return Gaps{}
	}
	selects, hasUnlisted := among.judge(t)
	gaps := Gaps{HasMore: hasUnlisted}
	add := func(gap Gap) {
		if len(gaps.Rows) == n {
			gaps.HasMore = true
			return
		}
		gaps.Rows = append(gaps.Rows, gap)
	}
	unowned := 0
	for id, a := range t.leftOut {
		if selects(id, a.audience) {
			add(Gap{ID: id})
			unowned += t.countIfUnowned(a.audience)
		}
	}
	if t.isFull && unowned > 0 {
		for _, slot := range among.slots(t) {
			unowned += t.countIfUnowned(t.rows[slot].audience)
		}
		gaps.IsTooLarge = unowned > t.limits.rows
	}
	for id, cut := range t.cut {
		searched := slices.DeleteFunc(slices.Clone(cut), func(c string) bool { return !slices.Contains(columns, c) })
		if len(searched) > 0 && selects(id, t.rows[t.slots[id]].audience) {
			add(Gap{ID: id, Cut: searched})
		}
	}
	return gaps
}

func (t *table) countIfUnowned(at int32) int {
	if a := t.audiences.list[at]; a.users > 0 || a.isUnknown() {
		return 0
	}
	return 1
}

// leaveOut lists a row that has no room. It takes over the row's place in its audience.
func (t *table) leaveOut(id string, a account) {
	if len(t.audiences.list[a.audience].key) > maxListedKeyBytes {
		a.audience = t.audiences.forgetReaders(a.audience)
	}
	if t.leftOutBytes >= maxLeftOutBytes {
		t.unlisted.add(a.audience, &t.audiences)
		t.audiences.leave(a.audience)
		return
	}
	a.listedBytes = rowBytes + allocated(len(id))
	if audience := t.audiences.list[a.audience]; audience.rows == 1 {
		a.listedBytes += audience.bytes()
	}
	if t.leftOut == nil {
		t.leftOut = map[string]account{}
	}
	t.leftOut[id] = a
	t.leftOutBytes += a.listedBytes
}

// unlisted is who can read the rows that were left out while the list was full.
type unlisted struct {
	audiences map[int32]bool
	// isEveryone is set when those are too many to remember.
	isEveryone bool
	hasGrown   bool
}

func (u *unlisted) any() bool { return len(u.audiences) > 0 }

func (u *unlisted) add(at int32, all *audiences) {
	u.hasGrown = true
	if u.audiences[at] {
		return
	}
	if len(u.audiences) == maxUnlistedAudiences {
		u.isEveryone = true
		return
	}
	if u.audiences == nil {
		u.audiences = map[int32]bool{}
	}
	u.audiences[at] = true
	all.stay(at)
}

func (u *unlisted) reset(all *audiences) {
	for at := range u.audiences {
		all.leave(at)
	}
	*u = unlisted{}
}
