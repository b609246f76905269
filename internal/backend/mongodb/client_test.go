package mongodb

import "testing"

func TestReservedConnectionsAddToThoseForReads(t *testing.T) {
	for _, c := range []struct {
		name           string
		maxPoolSize    *uint64
		reserved, want uint64
	}{
		{"the default", nil, 0, 100},
		{"the default, with indexes", nil, 4, 104},
		{"a limit", new(uint64(1)), 4, 5},
		{"no limit", new(uint64(0)), 4, 0},
	} {
		if got := poolSize(c.maxPoolSize, c.reserved); got != c.want {
			t.Errorf("%s: got %d, want %d", c.name, got, c.want)
		}
	}
}
