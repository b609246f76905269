package index

import (
	"slices"
)

const (
	// The index may take roomPerRow bytes for each of max_rows, and at least minRoom.
	roomPerRow = 2 << 10
	minRoom    = 64 << 20

	// These are measured on the heap, with the usual slack of maps and lists. A word that is not its own
	// stem takes stemBytes more.
	wordBytes    = 104
	stemBytes    = 72
	postingBytes = 5
	versionBytes = 24
	lengthBytes  = 5

	// An ordinary row has some 3,000 distinct terms at most, and brings few that no other row has.
	ordinaryPostingBytes = 16 << 10
	ordinaryWordBytes    = 2 << 10

	// A row is cut where its terms, if all were new, would take one part in rowsInSpare of the room
	// for excess. Each field keeps minFieldBytes, so that one cannot crowd out the next.
	rowsInSpare   = 4
	minFieldBytes = 64 << 10

	// minDead and minGarbage keep a small index from compacting at every edit.
	minDead    = 256
	minGarbage = 4 << 20
)

// newWordBytes is the least that a term takes in the vocabulary.
func newWordBytes(text string) int { return wordBytes + allocated(len(text)) }

func (k *Keywords) costOf(words, postings int) cost {
	ordinaryPostings := min(postings, ordinaryPostingBytes)
	return cost{
		bytes:  versionBytes + lengthBytes*len(k.fields) + words + postings,
		excess: postings - ordinaryPostings + max(0, words-ordinaryWordBytes-ordinaryPostings),
	}
}

// price charges the row in hand in full for each word that is new.
func (k *Keywords) price() cost {
	words, postings := 0, 0
	for _, f := range k.fields {
		postings += postingBytes * len(f.inHand)
		for text := range f.inHand {
			if f.byText[text] != nil {
				continue
			}
			words += newWordBytes(text)
			if stem := k.language.Stem(text); stem != text {
				words += stemBytes + allocated(len(stem))
			}
		}
	}
	return k.costOf(words, postings)
}

// measure shares the cost of each word among the rows that have it.
func (k *Keywords) measure() func(slot int) cost {
	words := make([]float32, len(k.slotOf))
	postings := make([]int, len(k.slotOf))
	for _, f := range k.fields {
		for _, w := range f.words {
			living := 0
			for _, p := range w.postings {
				if k.slotOf[p.version()] != dead {
					living++
				}
			}
			share := float32(newWordBytes(w.text)+w.stemBytes) / float32(max(living, 1))
			for _, p := range w.postings {
				words[p.version()] += share
				postings[p.version()] += postingBytes
			}
		}
	}
	return func(slot int) cost {
		number := k.current[slot].number
		return k.costOf(int(words[number]), postings[number])
	}
}

// tidy compacts the index once dead versions are a fifth of it.
func (k *Keywords) tidy() (hasCompacted bool) {
	if k.dead <= max(minDead, len(k.slotOf)/5) && k.garbage <= max(minGarbage, k.ledger.bytes/5) {
		return false
	}
	k.compact()
	return true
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
	k.garbage = 0
	for _, f := range k.fields {
		f.lengths = f.lengths[:kept]
		k.compactWords(f, renumbered)
	}
}

func (k *Keywords) compactWords(f *field, renumbered []int32) {
	f.mostWords = max(f.mostWords, len(f.words))
	f.words = slices.DeleteFunc(f.words, func(w *word) bool {
		w.renumber(renumbered)
		if len(w.postings) == 0 {
			f.removeWord(w, k.language)
		}
		return len(w.postings) == 0
	})
	// A map keeps the room of what is deleted from it.
	if len(f.words) < f.mostWords*3/4 {
		f.words = slices.Clone(f.words)
		f.byText = resized(f.byText)
		f.byStem = resized(f.byStem)
		f.mostWords = len(f.words)
	}
}

func resized[V any](large map[string]V) map[string]V {
	small := make(map[string]V, len(large))
	for key, value := range large {
		small[key] = value
	}
	return small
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
