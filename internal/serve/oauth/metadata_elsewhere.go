package oauth

import "strings"

// MetadataFor returns the route of the metadata that some clients look for at another path: at the
// site's root, or below the endpoint.
func (s *Server) MetadataFor(path string) (string, bool) {
	base := strings.TrimSuffix(s.config.Path, "/")
	publicBase := s.publicBase()
	for _, document := range []string{serverMetadataPath, resourceMetadataPath} {
		if path == document || path == base+document {
			return document + publicBase, s.Serves(document + publicBase)
		}
	}
	return "", false
}
