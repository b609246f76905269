//go:build ruleguard

// Package rules holds the checks that gocritic's ruleguard runs. It is never compiled.
package rules

import "github.com/quasilyte/go-ruleguard/dsl"

// A header may declare variables of its own, or set err alone.
func assignmentInHeader(m dsl.Matcher) {
	m.Match(`$x = $_`).
		Where(m["x"].Text != "err" &&
			(m["$$"].Node.Parent().Is("IfStmt") || m["$$"].Node.Parent().Is("SwitchStmt"))).
		Report(`assign on a line of its own, before the if or switch`)

	m.Match(`$_, $_, $*_ = $*_`, `$_ += $_`, `$_ -= $_`, `$_ *= $_`, `$_ |= $_`, `$_ &= $_`, `$_++`, `$_--`).
		Where(m["$$"].Node.Parent().Is("IfStmt") || m["$$"].Node.Parent().Is("SwitchStmt")).
		Report(`assign on a line of its own, before the if or switch`)
}

// cmp.Or reads as if it stopped at the first error, but every argument has run by then.
func orOverErrors(m dsl.Matcher) {
	m.Match(`cmp.Or($x, $*_)`, `cmp.Or($x...)`, `cmp.Or[$_]($x, $*_)`).
		Where(m["x"].Type.Implements("error") || m["x"].Type.Is("[]error")).
		Report(`check each error in turn, or use errors.Join`)
}
