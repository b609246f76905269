package admit

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// ipv6SubnetBits is the least that one subscriber has.
const ipv6SubnetBits = 64

var forwardingHeaders = []string{
	"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto",
	"X-Real-Ip", "Cf-Connecting-Ip", "True-Client-Ip",
}

// isLocal reports whether a request began on this machine. A proxy or tunnel here connects from
// loopback too, but gives itself away by a forwarding header or by a public Host.
func isLocal(r *http.Request, client netip.Addr) bool {
	peer, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil || !peer.Addr().IsLoopback() || !client.IsLoopback() {
		return false
	}
	return IsLoopbackHost(r.Host) && !hasAnyHeader(r, forwardingHeaders...)
}

// IsLoopbackHost reports whether a host, with or without a port, names this machine.
func IsLoopbackHost(hostPort string) bool {
	host := strings.ToLower((&url.URL{Host: hostPort}).Hostname())
	ip, _ := netip.ParseAddr(host) // a name gives the zero Addr, which is not loopback
	return ip.IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost")
}

// SubnetOf returns the network whose failures are counted together.
func SubnetOf(ip netip.Addr) netip.Prefix {
	ip = ip.Unmap()
	subnet, _ := ip.Prefix(min(ip.BitLen(), ipv6SubnetBits)) // the bits are in range
	return subnet
}
