package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

type results []*trial

// A comparison is a ratio of throughputs that the project aims for.
type comparison struct {
	work         work
	ours, theirs string
	target       float64
}

var comparisons = []comparison{
	{get, direct, parseREST, 4}, {get, direct, toolbox, 1.25},
	{rows, direct, parseREST, 3}, {rows, direct, toolbox, 2.25}, {get, direct, driver, 0.65},
	{get, throughREST, parseREST, 0.85}, {rows, throughREST, parseREST, 0.85},
	{count, direct, driver, 0.9}, {group, direct, driver, 0.9}, {join, direct, driver, 0.9},
	{get, direct + tenfold, direct, 1 / 1.3}, {rows, direct + tenfold, direct, 1 / 1.3},
	{join, direct + tenfold, direct, 1 / 1.3},
	{get, throughREST + tenfold, throughREST, 1 / 1.3}, {rows, throughREST + tenfold, throughREST, 1 / 1.3},
}

func (r results) find(w work, name string) *trial {
	if at := slices.IndexFunc(r, func(t *trial) bool { return t.work == w && t.contender.name == name }); at >= 0 {
		return r[at]
	}
	return nil
}

// typical returns the turn with the median throughput.
func (t *trial) typical() turn {
	byThroughput := func(a, b turn) int { return int(1000 * (a.perSecond - b.perSecond)) }
	return slices.SortedFunc(slices.Values(t.turns), byThroughput)[len(t.turns)/2]
}

// markdown collects tables.
type markdown struct{ strings.Builder }

func (m *markdown) table(columns ...string) {
	fmt.Fprintf(m, "\n| %s |\n|%s\n", strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
}

func (m *markdown) row(format string, args ...any) { fmt.Fprintf(m, "| "+format+" |\n", args...) }

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "missed"
}

// print writes Markdown tables.
func (r results) print(w io.Writer, contenders []*contender) error {
	var text markdown
	ms := func(d time.Duration) float64 { return d.Seconds() * 1000 }

	text.table("Work", "Server", "Calls a second", "Median ms", "p99 ms", "CPU ms a call: server", "Whole stack")
	for _, t := range r {
		m := t.typical()
		text.row("%s | %s | %.0f | %.1f | %.1f | %.2f | %.2f",
			t.work, t.contender.name, m.perSecond, ms(m.median), ms(m.p99), ms(m.serverCPU), ms(m.stackCPU))
	}

	text.table("Work", "Server", "Against", "Ratio (quartiles)", "Target")
	for _, c := range comparisons {
		ours, theirs := r.find(c.work, c.ours), r.find(c.work, c.theirs)
		if ours == nil || theirs == nil {
			continue
		}
		ratios := make([]float64, len(ours.turns))
		for round := range ratios {
			ratios[round] = ours.turns[round].perSecond / theirs.turns[round].perSecond
		}
		slices.Sort(ratios)
		ratio := median(ratios)
		text.row("%s | %s | %s | %.2f (%.2f–%.2f) | %.2f, %s",
			c.work, c.ours, c.theirs, ratio, ratios[len(ratios)/4], ratios[len(ratios)*3/4],
			c.target, verdict(ratio >= c.target))
	}

	r.printFunction(&text)

	text.table("Server", "Peak resident MB")
	for _, c := range contenders {
		if c.server != nil {
			_, peak, err := c.memory()
			if err != nil {
				return err
			}
			text.row("%s | %d", c.name, peak/1e6)
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}
