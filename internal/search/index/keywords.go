package index

import (
	"hash/maphash"
	"log/slog"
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
	// garbage is what the dead versions took.
	garbage int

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
	// byStem leaves out the words that are their own stems, as ids and numbers are.
	byStem map[string][]*word
	// mostWords is the most that the maps have held.
	mostWords int
	// lengths holds each version's count of words.
	lengths []int32

	inHand       map[string]int
	inHandLength int32
}

type word struct {
	text     string
	postings []posting
	// stemBytes is what its place in byStem takes, or 0 if it has none.
	stemBytes int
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
		table: table{
			source: source,
			limits: source.limits(max(minRoom, source.MaxRows*roomPerRow)),
			logger: slog.Default,
			slots:  map[string]int32{},
		},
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

func (k *Keywords) read(row bson.Raw) (hasWords bool, cut []string) {
	var digest maphash.Hash
	digest.SetSeed(k.seed)
	room := k.limits.excess / rowsInSpare
	for _, f := range k.fields {
		stored := row.Lookup(f.column)
		maphash.WriteComparable(&digest, len(stored.Value))
		_, _ = digest.Write(stored.Value) // it cannot fail
		room = f.read(stored, max(room, minFieldBytes))
		if room < 0 {
			cut = append(cut, f.column)
		}
		hasWords = hasWords || f.inHandLength > 0
	}
	k.inHand = digest.Sum64()
	return hasWords, cut
}

// read takes a string, or the strings of an array. It returns the room that their terms leave, which
// is negative if it had to stop.
func (f *field) read(stored bson.RawValue, room int) int {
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
		for term := range words.In(text) {
			known := len(f.inHand)
			f.inHand[term.Folded]++
			if len(f.inHand) > known {
				room -= newWordBytes(term.Folded)
			}
			if term.Kind == words.Word {
				f.inHandLength++
			}
			if room < 0 {
				return room
			}
		}
	}
	return room
}

func (k *Keywords) holds(slot int) bool { return k.current[slot].digest == k.inHand }

func (k *Keywords) store(slot int) {
	if slot == len(k.current) {
		k.current = append(k.current, version{})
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
			}
			w.postings = append(w.postings, newPosting(number, count))
		}
	}
}

func (k *Keywords) clear(slot, bytes int) {
	k.slotOf[k.current[slot].number] = dead
	k.current[slot].number = dead
	k.dead++
	k.garbage += bytes
}

func (f *field) addWord(text string, language words.Language) *word {
	w := &word{text: strings.Clone(text)}
	f.words = append(f.words, w)
	f.byText[w.text] = w
	if stem := language.Stem(w.text); stem != w.text {
		f.byStem[stem] = append(f.byStem[stem], w)
		w.stemBytes = stemBytes + allocated(len(stem))
	}
	return w
}

// forms returns the words that have a stem.
func (f *field) forms(stem string) []*word {
	if w := f.byText[stem]; w != nil && w.stemBytes == 0 {
		return append(slices.Clip(f.byStem[stem]), w)
	}
	return f.byStem[stem]
}

func (f *field) removeWord(w *word, language words.Language) {
	delete(f.byText, w.text)
	if w.stemBytes == 0 {
		return
	}
	stem := language.Stem(w.text)
	f.byStem[stem] = slices.DeleteFunc(f.byStem[stem], func(form *word) bool { return form == w })
	if len(f.byStem[stem]) == 0 {
		delete(f.byStem, stem)
	}
}
