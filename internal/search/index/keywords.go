package index

import (
	"hash/maphash"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
)

const (
	// MaxKeywordRows leaves a posting room to number every version of a row.
	MaxKeywordRows = 50_000_000
	countBits      = 6
	maxCount       = 1<<countBits - 1
	dead           = -1

	// The index may take roomPerRow bytes for each of max_rows, and at least minRoom. A word and a
	// posting are reckoned with the slack of their maps and lists.
	roomPerRow   = 2 << 10
	minRoom      = 64 << 20
	wordBytes    = 200
	postingBytes = 5
	// minDead keeps a small index from compacting at every edit.
	minDead = 256
)

// Keywords finds rows by their words. Each text that a row has had is a version, with a number of
// its own, so an edit only appends. It is safe for concurrent use.
type Keywords struct {
	table
	language words.Language
	fields   []*field

	// slotOf holds each version's slot, or dead.
	slotOf  []int32
	current []version // by slot
	dead    int
	bytes   int

	seed   maphash.Seed
	inHand uint64
}

type version struct {
	number int32
	// digest is of the text, so that a write to another column costs no postings.
	digest uint64
}

// A field is the inverted index of one column.
type field struct {
	column string
	// words is scanned for prefixes. The maps lead into it.
	words  []*word
	byText map[string]*word
	byStem map[string][]*word
	// lengths holds each version's count of words.
	lengths []int32

	inHand       map[string]int
	inHandLength int32
}

type word struct {
	text     string
	postings []posting
}

// A posting is a version's number, then how often it has the word.
type posting uint32

func newPosting(number int32, count int) posting {
	return posting(number)<<countBits | posting(min(count, maxCount)) //nolint:gosec // neither is negative
}

func (p posting) version() int32 { return int32(p >> countBits) }
func (p posting) count() int     { return int(p & maxCount) }

// Keywords returns the Lease's index of some stored columns, which starts to load if this is its first use.
func (l *Lease) Keywords(source Source, columns []string, language words.Language) (*Keywords, error) {
	return open(l, [3]any{source, strings.Join(columns, " "), language}, func(e *entry) *Keywords {
		k := newKeywords(source, columns, language)
		k.follow(e, slices.Clone(columns), nil)
		return k
	})
}

func newKeywords(source Source, columns []string, language words.Language) *Keywords {
	k := &Keywords{
		table:    table{source: source, slots: map[string]int32{}},
		language: language,
		seed:     maphash.MakeSeed(),
	}
	k.contents = k
	for _, column := range columns {
		f := &field{column: column, byText: map[string]*word{}, byStem: map[string][]*word{}}
		k.fields = append(k.fields, f)
	}
	return k
}

func (k *Keywords) read(row bson.Raw) (hasWords bool) {
	var digest maphash.Hash
	digest.SetSeed(k.seed)
	for _, f := range k.fields {
		stored := row.Lookup(f.column)
		maphash.WriteComparable(&digest, len(stored.Value))
		_, _ = digest.Write(stored.Value) // it cannot fail
		f.read(stored)
		hasWords = hasWords || f.inHandLength > 0
	}
	k.inHand = digest.Sum64()
	return hasWords
}

// read takes a string, or the strings of an array.
func (f *field) read(stored bson.RawValue) {
	values := []bson.RawValue{stored}
	if array, ok := stored.ArrayOK(); ok {
		values, _ = array.Values() // MongoDB stores only valid BSON
	}
	// Clearing a map takes as long as the largest text that it has held.
	clear(f.inHand)
	if f.inHand == nil || f.inHandLength > 1000 {
		f.inHand = map[string]int{}
	}
	f.inHandLength = 0
	for _, value := range values {
		text, _ := value.StringValueOK()
		for w := range words.In(text) {
			f.inHand[w.Folded]++
			if w.Kind == words.Word {
				f.inHandLength++
			}
		}
	}
}

func (k *Keywords) store(slot int) {
	if slot == len(k.current) {
		k.current = append(k.current, version{number: dead})
	}
	if was := k.current[slot]; was.number != dead && was.digest == k.inHand {
		return
	}
	k.clear(slot)
	if !k.makeRoom() {
		k.overflowed = true
		return
	}
	number := int32(len(k.slotOf))           //nolint:gosec // see MaxKeywordRows
	k.slotOf = append(k.slotOf, int32(slot)) //nolint:gosec // likewise
	k.current[slot] = version{number, k.inHand}
	for _, f := range k.fields {
		f.lengths = append(f.lengths, f.inHandLength)
		for text, count := range f.inHand {
			w := f.byText[text]
			if w == nil {
				w = f.addWord(text, k.language)
				k.bytes += wordBytes
			}
			w.postings = append(w.postings, newPosting(number, count))
		}
		k.bytes += postingBytes * len(f.inHand)
	}
}

// makeRoom reports whether another row fits, once dead versions have been dropped if need be.
func (k *Keywords) makeRoom() bool {
	if k.overflowed {
		return false
	}
	room := max(minRoom, k.source.MaxRows*roomPerRow)
	if k.bytes > room && k.dead > 0 {
		k.compact()
	}
	return k.bytes <= room
}

func (f *field) addWord(text string, language words.Language) *word {
	w := &word{text: strings.Clone(text)}
	stem := language.Stem(w.text)
	f.words = append(f.words, w)
	f.byText[w.text] = w
	f.byStem[stem] = append(f.byStem[stem], w)
	return w
}

func (k *Keywords) clear(slot int) {
	number := k.current[slot].number
	if number == dead {
		return
	}
	k.slotOf[number] = dead
	k.current[slot].number = dead
	k.dead++
	if k.dead > max(minDead, len(k.slotOf)/5) {
		k.compact()
	}
}

// compact forgets dead versions and the words that only they had, and numbers the rest again.
func (k *Keywords) compact() {
	renumbered := make([]int32, len(k.slotOf))
	var kept int32
	for number, slot := range k.slotOf {
		if slot == dead {
			renumbered[number] = dead
			continue
		}
		renumbered[number] = kept
		k.slotOf[kept] = slot
		k.current[slot].number = kept
		for _, f := range k.fields {
			f.lengths[kept] = f.lengths[number]
		}
		kept++
	}
	k.slotOf = k.slotOf[:kept]
	k.dead = 0
	k.bytes = 0
	for _, f := range k.fields {
		f.lengths = f.lengths[:kept]
		f.words = slices.DeleteFunc(f.words, func(w *word) bool {
			w.renumber(renumbered)
			if len(w.postings) == 0 {
				f.removeWord(w, k.language)
				return true
			}
			k.bytes += wordBytes + postingBytes*len(w.postings)
			return false
		})
	}
}

func (w *word) renumber(renumbered []int32) {
	kept := w.postings[:0]
	for _, p := range w.postings {
		if number := renumbered[p.version()]; number != dead {
			kept = append(kept, newPosting(number, p.count()))
		}
	}
	w.postings = kept
	if cap(kept) > 2*len(kept) {
		w.postings = slices.Clone(kept)
	}
}

func (f *field) removeWord(w *word, language words.Language) {
	stem := language.Stem(w.text)
	delete(f.byText, w.text)
	f.byStem[stem] = slices.DeleteFunc(f.byStem[stem], func(form *word) bool { return form == w })
	if len(f.byStem[stem]) == 0 {
		delete(f.byStem, stem)
	}
}
