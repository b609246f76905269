package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// extract adds an archive's files to the tree.
func extract(t *testing.T, into tree, packed []byte) {
	for archive := tar.NewReader(bytes.NewReader(packed)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		check(t, err)
		data, err := io.ReadAll(archive)
		check(t, err)
		into[header.Name] = treeFile{header.Typeflag == tar.TypeDir, header.Mode, header.Uid, data}
	}
}

func blobOf(t *testing.T, layout tree, blob descriptor) []byte {
	t.Helper()
	data := layout[blob.path()].data
	if len(data) != blob.Size || digestOf(data) != blob.Digest {
		t.Fatalf("%+v does not describe its blob", blob)
	}
	return data
}

func decode[T any](t *testing.T, data []byte) (value T) {
	t.Helper()
	check(t, json.Unmarshal(data, &value))
	return value
}

func rootOf(t *testing.T, layout tree, image manifest, config imageConfig) tree {
	root := tree{}
	for i, layer := range image.Layers {
		unpacker, err := gzip.NewReader(bytes.NewReader(blobOf(t, layout, layer)))
		check(t, err)
		plain, err := io.ReadAll(unpacker)
		check(t, err)
		if digestOf(plain) != config.RootFS.DiffIDs[i] {
			t.Errorf("layer %d has another diff id", i)
		}
		extract(t, root, plain)
	}
	return root
}

func TestOneImageHoldsEachProcessorsCaddyAndIsTheSameEachTime(t *testing.T) {
	programs := []program{
		{processor: "amd64", binary: []byte("for amd64"), notices: []byte("of amd64")},
		{processor: "arm64", binary: []byte("for arm64"), notices: []byte("of arm64")},
	}
	packed, err := packImage(t.Context(), "v1.2.3", programs)
	check(t, err)
	if again, _ := packImage(t.Context(), "v1.2.3", programs); !bytes.Equal(packed, again) {
		t.Error("two builds differ")
	}
	layout := tree{}
	extract(t, layout, packed)
	named := decode[index](t, layout["index.json"].data).Manifests
	manifests := decode[index](t, blobOf(t, layout, named[0])).Manifests
	if len(named) != 1 || len(manifests) != len(programs) {
		t.Fatalf("%d names, and %d images", len(named), len(manifests))
	}
	forDocker := decode[[]dockerEntry](t, layout["manifest.json"].data)[0]
	for i, p := range programs {
		image := decode[manifest](t, blobOf(t, layout, manifests[i]))
		config := decode[imageConfig](t, blobOf(t, layout, image.Config))
		if want := (platform{"linux", p.processor}); *manifests[i].Platform != want || config.platform != want {
			t.Errorf("%s: listed as %v, and configured as %v", p.processor, manifests[i].Platform, config.platform)
		}
		if p.processor == runtime.GOARCH && forDocker.Config != image.Config.path() {
			t.Error("Docker is not given this machine's image")
		}
		root := rootOf(t, layout, image, config)
		if caddy := root[caddyPath]; !bytes.Equal(caddy.data, p.binary) || caddy.mode != 0o755 || caddy.owner != 0 {
			t.Errorf("%s has the binary %+v", p.processor, caddy)
		}
		if notices := root[noticesPath].data; !bytes.Equal(notices, p.notices) {
			t.Errorf("%s has the notices %q", p.processor, notices)
		}
		if config.Config.User != "65532:65532" || root["data/"].owner != 65532 || root["config/"].owner != 65532 {
			t.Errorf("%s runs as %q, who must own /data and /config", p.processor, config.Config.User)
		}
		if !x509.NewCertPool().AppendCertsFromPEM(root["etc/ssl/certs/ca-certificates.crt"].data) {
			t.Error("there are no certificate authorities")
		}
		_, err := time.LoadLocationFromTZData("Europe/Oslo", root["usr/share/zoneinfo/Europe/Oslo"].data)
		check(t, err)
	}
}

func TestAnImageIsOnlyForLinux(t *testing.T) {
	err := releaseImage(t.Context(), "v1", t.TempDir(), []string{"linux/amd64", "darwin/arm64"})
	if err == nil || !strings.Contains(err.Error(), "cannot be for darwin/arm64") {
		t.Errorf("got %v", err)
	}
}
