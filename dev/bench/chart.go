package main

import (
	"bytes"
	_ "embed"
	"html/template"
	"os"
	"strings"
)

//go:embed chart.svg.tmpl
var chartTemplate string

const (
	lineHeight = 24
	longestBar = 380
)

// A line is a work's heading, or one of its bars.
type line struct {
	Y              int
	Heading, Label string
	Ours           bool
	Width          float64
	PerSecond      float64
}

// draw charts the throughput of the servers, each work on its own scale.
func (r results) draw(file string) error {
	var chart struct {
		Lines  []line
		Height int
	}
	add := func(l line) {
		chart.Height += lineHeight
		l.Y = chart.Height
		chart.Lines = append(chart.Lines, l)
	}
	for _, w := range []work{get, rows} {
		var bars []line
		var fastest float64
		for _, t := range r {
			if c := t.contender; t.work == w && c.server != nil {
				bar := line{
					Label: c.name, Ours: strings.HasPrefix(c.name, "parse_mcp"), PerSecond: t.typical().perSecond,
				}
				if c.seesAll {
					bar.Label += " (no ACLs)"
				}
				bars, fastest = append(bars, bar), max(fastest, bar.PerSecond)
			}
		}
		add(line{Heading: string(w)})
		for _, bar := range bars {
			bar.Width = longestBar * bar.PerSecond / fastest
			add(bar)
		}
		chart.Height += lineHeight / 2
	}
	var svg bytes.Buffer
	if err := template.Must(template.New("").Parse(chartTemplate)).Execute(&svg, chart); err != nil {
		return err
	}
	return os.WriteFile(file, svg.Bytes(), 0o600)
}
