package parse

import (
	"context"
	"crypto/rand"
	"net/http"
	"net/netip"
	"strconv"
)

// This file asks, for the operator, what stands between clients and Parse Server's routes.

const (
	// LoginRoute is where a password is checked.
	LoginRoute = "/login"
	// noRoute is one that no routeAllowList has a reason to list.
	noRoute = "/parseMcpProbe"
)

// Two addresses that are reserved for examples. They are only ever named in a header.
var exampleCallers = [...]netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("198.51.100.1")}

// ClassRoute returns where a class is queried.
func ClassRoute(class string) string { return "/classes/" + class }

// FunctionRoute returns where a function of the Cloud Code is called.
func FunctionRoute(name string) string { return "/functions/" + name }

func unknownToken() string { return "r:" + rand.Text() }

// LimitsRoutes reports whether Parse Server has a routeAllowList that leaves any route out.
func (c *Client) LimitsRoutes(ctx context.Context) (bool, error) { return c.BlocksRoute(ctx, noRoute) }

// BlocksRoute reports whether routeAllowList keeps clients from a route. It is applied before the
// session is looked at, and class permissions after, so an unknown token tells the two apart.
func (c *Client) BlocksRoute(ctx context.Context, route string) (bool, error) {
	reply, err := c.tryKeys(ctx, Credential{SessionToken: unknownToken()}, route)
	return reply.code == codeForbidden, err
}

// HidesErrors reports whether Parse Server's refusals come without their codes, as they do under
// enableExpressErrorHandler.
func (c *Client) HidesErrors(ctx context.Context) (bool, error) {
	reply, err := c.tryKeys(ctx, Credential{}, ownUserPath)
	return reply.hidesError(), err
}

// CheckSessions fails if an unknown session token cannot be told from an outage, and so neither a good one.
func (c *Client) CheckSessions(ctx context.Context) error {
	_, err := c.UserOf(ctx, unknownToken())
	if IsInvalidSession(err) {
		return nil
	}
	return err
}

// SharesRateLimit reports whether Parse Server's rateLimit counts the session checks of different
// callers together, as it does unless it trusts this machine as a proxy.
func (c *Client) SharesRateLimit(ctx context.Context) (bool, error) {
	var left [len(exampleCallers)]int
	for i, caller := range exampleCallers {
		reply, err := c.tryKeys(OnBehalfOf(ctx, caller), Credential{}, ownUserPath)
		if err != nil || reply.status == http.StatusTooManyRequests {
			return err == nil, err
		}
		remaining, isLimited := requestsLeft(reply.header)
		if !isLimited {
			return false, nil
		}
		left[i] = remaining
	}
	return left[1] < left[0], nil
}

func requestsLeft(header http.Header) (remaining int, isLimited bool) {
	remaining, err := strconv.Atoi(header.Get("X-Ratelimit-Remaining"))
	return remaining, err == nil
}
