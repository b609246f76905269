package parse

import (
	"context"
	"fmt"
)

// The releases of Parse Server that the tests run on.
var (
	oldestTested = Version{Major: 5, Minor: 6}
	// Raise newestTested only with a lock file for the tests: any release may hide a trigger from the probes.
	newestTested = Version{Major: 9, Minor: 12}
	// newestTestedLTS bounds version 8, which still gets fixes from version 9.
	newestTestedLTS = Version{Major: 8, Minor: 6, Patch: 94}
)

// nestsRelations is the first release that looks for conditions on Relations inside $and.
var nestsRelations = Version{Major: 5}

// Version is a release of Parse Server. The zero Version is one that could not be read.
type Version struct{ Major, Minor, Patch int }

func (v Version) String() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

// Before reports whether v is older than other.
func (v Version) Before(other Version) bool {
	if v.Major != other.Major {
		return v.Major < other.Major
	}
	if v.Minor != other.Minor {
		return v.Minor < other.Minor
	}
	return v.Patch < other.Patch
}

// Tested reports whether the release is within the range that the tests run on.
func (v Version) Tested() bool {
	if v.Major == newestTestedLTS.Major && newestTestedLTS.Before(v) {
		return false
	}
	return !v.Before(oldestTested) && !newestTested.Before(v)
}

// TooOld reports whether the release is known to be older than any that is supported.
func (v Version) TooOld() bool { return v != Version{} && v.Before(oldestTested) }

// OldestTested returns the oldest release that is supported.
func OldestTested() Version { return oldestTested }

// TestedVersions names the range that the tests run on.
func TestedVersions() string { return fmt.Sprintf("%s to %s", oldestTested, newestTested) }

// serverInfo is the reply to /serverInfo, which only the master key may read.
type serverInfo struct {
	Version string `json:"parseServerVersion"`
}

func (s serverInfo) version() Version {
	var v Version
	if _, err := fmt.Sscanf(s.Version, "%d.%d.%d", &v.Major, &v.Minor, &v.Patch); err != nil {
		return Version{}
	}
	return v
}

// Version asks Parse Server for its release. It needs the master key.
func (c *Client) Version(ctx context.Context) (Version, error) {
	var info serverInfo
	if err := c.read(ctx, master, "/serverInfo", nil, into(&info)); err != nil {
		return Version{}, lookupFailed("Parse Server's version", err)
	}
	return info.version(), nil
}

// losesNestedRelations reports whether a condition on a Relation matches nothing inside $and.
func (c *Client) losesNestedRelations(ctx context.Context) bool {
	version := c.findings(ctx, pageLimitClass).version
	return version.TooOld() && version.Before(nestsRelations)
}

// relationCriteria returns a where of one condition on a Relation, in a place where it counts.
func (c *Client) relationCriteria(ctx context.Context, condition clause) criteria {
	if c.losesNestedRelations(ctx) {
		return criteria{unique: []clause{condition}}
	}
	return criteria{}.and(condition)
}
