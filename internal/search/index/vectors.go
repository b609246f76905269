package index

import (
	"cmp"
	"log/slog"
	"math"
	"slices"
	"sync"

	"github.com/tphakala/simd/f32"
	"github.com/tphakala/simd/i8"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/tuning"
)

// blockRows keeps growth from copying the index, or from holding room for twice its rows.
const blockRows = 256

// Vectors finds near rows by scanning a byte for each dimension. With most rows masked, that
// beats a graph, whose recall a filter ruins. It is safe for concurrent use.
type Vectors struct {
	table
	space  Space
	blocks [][]int8
	terms  []terms

	inHand      []float32
	warnOfStray func()
}

// terms turn the dot product of a row's bytes and a query into a rank: scale × product + bias.
type terms struct{ scale, bias float32 }

// Vectors returns the Lease's index, which starts to load if this is its first use.
func (l *Lease) Vectors(source Source, space Space) (*Vectors, error) {
	return open(l, [2]any{source, space}, func(e *entry) *Vectors {
		v := newVectors(source, space, e.logger)
		v.follow(e, space.Columns(), []string{space.Meta + ".embedded_at"})
		return v
	})
}

func newVectors(source Source, space Space, logger func() *slog.Logger) *Vectors {
	v := &Vectors{
		table:  table{source: source, limits: source.limits(math.MaxInt), logger: logger},
		space:  space,
		inHand: make([]float32, space.Dimensions),
	}
	v.contents = v
	v.warnOfStray = sync.OnceFunc(func() {
		logger().Warn("some vectors are malformed or of another model or width, and are left out of search: "+
			"run caddy parse-mcp embed",
			"class", source.Class, "column", space.Column, "model", space.Model, "dimensions", space.Dimensions)
	})
	return v
}

func (v *Vectors) read(row bson.Raw) (isUsable bool, cut []string) {
	usable := v.space.Read(row, v.inHand)
	if !usable && !row.Lookup(v.space.Column, "0").IsZero() {
		v.warnOfStray()
	}
	return usable, nil
}

func (v *Vectors) price() cost {
	const termsBytes = 10
	return cost{bytes: v.space.Dimensions + termsBytes}
}

func (v *Vectors) measure() func(int) cost { return func(int) cost { return v.price() } }

func (v *Vectors) store(slot int) {
	if slot == len(v.terms) {
		v.terms = append(v.terms, terms{})
		if slot%blockRows == 0 {
			v.blocks = append(v.blocks, make([]int8, blockRows*v.space.Dimensions))
		}
	}
	t := terms{scale: quantize(v.bytesOf(slot), v.inHand)}
	switch v.space.Similarity {
	case tuning.Cosine:
		t.scale /= float32(length(v.inHand))
	case tuning.Euclidean:
		// |q-v|² is |q|² - 2(q·v - |v|²/2), and |q| is the same for every row.
		t.bias = -f32.SumOfSquares(v.inHand) / 2
	}
	v.terms[slot] = t
}

// A slot's bytes wait for the next row, and writing them costs no more than comparing them would.
func (v *Vectors) clear(int, int) {}
func (v *Vectors) tidy() bool     { return false }
func (v *Vectors) holds(int) bool { return false }

func (v *Vectors) bytesOf(slot int) []int8 {
	width := v.space.Dimensions
	start := slot % blockRows * width
	return v.blocks[slot/blockRows][start : start+width]
}

// quantize returns what one unit of the bytes stands for.
func quantize(into []int8, vector []float32) float32 {
	scale := max(f32.MaxAbs(vector)/math.MaxInt8, math.SmallestNonzeroFloat32)
	i8.Quantize(into, vector, scale, 0)
	return scale
}

// Nearest returns the ids of the n selected rows that seem nearest, in no order. Bytes rank
// roughly, so ask for several times the rows that are wanted, and score those exactly.
func (v *Vectors) Nearest(query []float32, among Selection, n int) []string {
	queryBytes := make([]int8, len(query))
	queryScale := quantize(queryBytes, query)
	v.mu.RLock()
	defer v.mu.RUnlock()
	best := leaders{n: n, floor: float32(math.Inf(-1))}
	var order [blockRows]int32
	var rows [blockRows][]int8
	var products [blockRows]int32
	for slots := range slices.Chunk(among.slots(&v.table), blockRows) {
		slots = interleave(order[:0], slots)
		for i, slot := range slots {
			rows[i] = v.bytesOf(int(slot))
		}
		i8.DotProductBatch(products[:len(slots)], rows[:len(slots)], queryBytes)
		for i, slot := range slots {
			t := v.terms[slot]
			if rank := float32(products[i])*t.scale*queryScale + t.bias; rank > best.floor {
				best.add(slot, rank)
			}
		}
	}
	best.trim()
	ids := make([]string, len(best.rows))
	for i, leader := range best.rows {
		ids[i] = v.rows[leader.slot].id
	}
	return ids
}

// interleave deals the slots so that the kernel, which reads four rows at once, reads four long
// runs of memory. The processor fetches those ahead, which nearly halves the time of a scan.
func interleave(into, slots []int32) []int32 {
	run := len(slots) / 4
	for i := range run {
		into = append(into, slots[i], slots[run+i], slots[2*run+i], slots[3*run+i])
	}
	return append(into, slots[4*run:]...)
}

// leaders keeps the n rows of the highest rank. One at or below the floor cannot be among them.
type leaders struct {
	n     int
	floor float32
	rows  []ranked
}

type ranked struct {
	slot int32
	rank float32
}

func (l *leaders) add(slot int32, rank float32) {
	l.rows = append(l.rows, ranked{slot, rank})
	if len(l.rows) == 2*l.n {
		l.trim()
	}
}

func (l *leaders) trim() {
	if len(l.rows) > l.n {
		slices.SortFunc(l.rows, func(a, b ranked) int { return cmp.Compare(b.rank, a.rank) })
		l.rows = l.rows[:l.n]
		l.floor = l.rows[l.n-1].rank
	}
}
