package parse

import (
	"context"
	"net/netip"
)

type callerAddressKey struct{}

// OnBehalfOf returns a context whose requests tell Parse Server where their caller is, so that its
// rateLimit and the app's triggers see the caller, and not this machine. Those with the master key
// do not, since masterKeyIps is about this machine. The zero Addr names nobody.
func OnBehalfOf(ctx context.Context, caller netip.Addr) context.Context {
	return context.WithValue(ctx, callerAddressKey{}, caller)
}

// Behalf returns the address that [OnBehalfOf] was given, or the zero Addr.
func Behalf(ctx context.Context) netip.Addr {
	caller, _ := ctx.Value(callerAddressKey{}).(netip.Addr)
	return caller
}

// callerAddress returns the value for X-Forwarded-For, or "".
func callerAddress(ctx context.Context) string {
	caller := Behalf(ctx)
	if !caller.IsValid() {
		return ""
	}
	return caller.WithZone("").String()
}
