package chart

import (
	"fmt"
	"slices"
	"strings"
)

const (
	tableRowHeight = 23.0
	// mostTableRows and mostTableColumns are more than a picture has room for.
	mostTableRows    = 16
	mostTableColumns = 12
	// leastCellWidth is what a column of text may be narrowed to.
	leastCellWidth = 110.0
	cellGap        = 2 * gap
)

var headerStyle = style{Size: 12, Ink: inkText, bold: true}

// table draws the rows and columns that fit, and says how many that is. The view has a table of its own.
func (l *layout) table() {
	sheet := l.chart.Sheet
	rows := sheet.Rows[:min(len(sheet.Rows), int((l.room.height()-lineHeight)/tableRowHeight)-1)]
	widths := l.columnWidths(rows)
	var shown []string
	if len(rows) < len(sheet.Rows) {
		shown = append(shown, fmt.Sprintf("%d of %d rows", len(rows), len(sheet.Rows)))
	}
	if len(widths) < len(sheet.Columns) {
		shown = append(shown, fmt.Sprintf("%d of %d columns", len(widths), len(sheet.Columns)))
	}
	if shown != nil {
		l.footnote("Partial: the picture has room for "+strings.Join(shown, " and ")+".", warningStyle)
	}
	var names []string
	for _, column := range sheet.Columns {
		names = append(names, column.Name)
	}
	l.tableRow(names, widths, headerStyle, inkAxis)
	for _, row := range rows {
		l.tableRow(row, widths, labelStyle, inkGrid)
	}
}

// columnWidths has one for each column that fits. A number is never shortened.
func (l *layout) columnWidths(rows [][]string) []float64 {
	var wanted, widths []float64
	spare := l.room.width() + cellGap
	for i, column := range l.chart.Sheet.Columns[:min(len(l.chart.Sheet.Columns), mostTableColumns)] {
		var width float64
		for _, row := range rows {
			width = max(width, l.width(row[i], labelStyle))
		}
		whole := max(width, l.width(column.Name, headerStyle))
		least := min(whole, leastCellWidth)
		if column.IsNumber {
			least = max(least, width)
		}
		if least+cellGap > spare {
			break
		}
		spare -= least + cellGap
		wanted = append(wanted, whole)
		widths = append(widths, least)
	}
	// The columns that lack the least are made whole first.
	for range widths {
		var lacks []float64
		for i := range widths {
			if wanted[i] > widths[i] {
				lacks = append(lacks, wanted[i]-widths[i])
			}
		}
		if len(lacks) == 0 {
			break
		}
		more := min(slices.Min(lacks)+0.01, spare/float64(len(lacks)))
		for i := range widths {
			if wanted[i] > widths[i] {
				widths[i] += more
				spare -= more
			}
		}
	}
	for i := range widths {
		widths[i] += spare / float64(len(widths))
	}
	return widths
}

func (l *layout) tableRow(cells []string, widths []float64, look style, below ink) {
	x := l.room.Left
	y := l.room.Top + tableRowHeight/2 + centring
	for i, width := range widths {
		cell := l.fit(cells[i], look, width+0.01)
		if l.chart.Sheet.Columns[i].IsNumber {
			l.write(cell, point{x + width, y}, atEnd, look)
		} else {
			l.write(cell, point{x, y}, atStart, look)
		}
		x += width + cellGap
	}
	l.room.Top += tableRowHeight
	l.rule(below, point{l.room.Left, l.room.Top}, point{l.room.Right, l.room.Top})
}
