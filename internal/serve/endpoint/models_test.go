package endpoint

import "testing"

func TestAllowedEndpointsMatchWholeHostsAndSegments(t *testing.T) {
	const root = "https://api.example.com/v1"
	for address, want := range map[string]bool{
		"https://api.example.com/v1/embeddings":          true,
		"https://API.example.com:443/v1":                 true,
		"http://api.example.com/v1/embeddings":           false,
		"https://api.example.com:8443/v1/embeddings":     false,
		"https://api.example.com.example.org/v1":         false,
		"https://api.example.com@example.org/v1":         false,
		"https://api.example.com/v10/embeddings":         false,
		"https://api.example.com/v1/../v2/embeddings":    false,
		"https://api.example.com/v1/%2e%2e/v2/embedding": false,
	} {
		if isUnder(address, root) != want || isUnder(address, root+"/") != want {
			t.Errorf("%s: want %t", address, want)
		}
	}
}
