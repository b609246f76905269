package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// The archive is an OCI image layout: https://github.com/opencontainers/image-spec.
const (
	imageFile = "caddy-parse-mcp-image.tar"
	// imageName starts with localhost, so that no engine looks for it in a registry.
	imageName = "localhost/caddy-parse-mcp:latest"

	indexType    = "application/vnd.oci.image.index.v1+json"
	manifestType = "application/vnd.oci.image.manifest.v1+json"
	configType   = "application/vnd.oci.image.config.v1+json"
	layerType    = "application/vnd.oci.image.layer.v1.tar+gzip"
)

type platform struct {
	OS           string `json:"os"`
	Architecture string `json:"architecture"`
}

// A descriptor points to a blob.
type descriptor struct {
	MediaType   string            `json:"mediaType"`
	Digest      string            `json:"digest"`
	Size        int               `json:"size"`
	Platform    *platform         `json:"platform,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

func (d descriptor) path() string { return "blobs/" + strings.Replace(d.Digest, ":", "/", 1) }

type index struct {
	SchemaVersion int          `json:"schemaVersion"`
	MediaType     string       `json:"mediaType"`
	Manifests     []descriptor `json:"manifests"`
}

type manifest struct {
	SchemaVersion int          `json:"schemaVersion"`
	MediaType     string       `json:"mediaType"`
	Config        descriptor   `json:"config"`
	Layers        []descriptor `json:"layers"`
}

type imageConfig struct {
	platform
	Created time.Time `json:"created"`
	Config  runConfig `json:"config"`
	RootFS  struct {
		Type    string   `json:"type"`
		DiffIDs []string `json:"diff_ids"`
	} `json:"rootfs"`
}

// runConfig is how a container starts. The format spells its names as Go does.
type runConfig struct {
	User, WorkingDir      string
	Entrypoint, Cmd, Env  []string
	ExposedPorts, Volumes map[string]struct{}
	Labels                map[string]string
}

// A dockerEntry is what Docker reads in place of the index, unless it keeps its images in containerd.
type dockerEntry struct {
	Config           string
	RepoTags, Layers []string
}

func releaseImage(ctx context.Context, version, output string, targets []string) error {
	if err := checkArguments(version, targets); err != nil {
		return err
	}
	for _, target := range targets {
		if !strings.HasPrefix(target, "linux/") {
			return fmt.Errorf("an image cannot be for %s: write its targets like linux/amd64", target)
		}
	}
	var programs []program
	for _, target := range targets {
		fmt.Println("Building", target)
		built, err := build(ctx, version, target)
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		programs = append(programs, built)
	}
	archive, err := packImage(ctx, version, programs)
	if err != nil {
		return err
	}
	file := filepath.Join(output, imageFile)
	if err := write(file, archive); err != nil {
		return err
	}
	fmt.Printf("%x  %s\nLoad it as %s with: docker load -i %[2]s\n", sha256.Sum256(archive), file, imageName)
	return nil
}

// packImage returns an archive whose one name leads to an image for each program.
func packImage(ctx context.Context, version string, programs []program) ([]byte, error) {
	base, err := baseFiles(ctx)
	if err != nil {
		return nil, err
	}
	layout := tree{}
	var manifests []descriptor
	var forDocker dockerEntry
	for i, p := range programs {
		image, err := layout.addImage(version, p, base)
		if err != nil {
			return nil, err
		}
		entry := layout.addBlob(manifestType, asJSON(image))
		entry.Platform = &platform{OS: "linux", Architecture: p.processor}
		manifests = append(manifests, entry)
		// Docker's older store holds one image under a name.
		if i == 0 || p.processor == runtime.GOARCH {
			forDocker = dockerEntryOf(image)
		}
	}
	named := layout.addBlob(indexType, asJSON(indexOf(manifests...)))
	_, tag, _ := strings.Cut(imageName, ":")
	named.Annotations = map[string]string{
		"io.containerd.image.name": imageName, "org.opencontainers.image.ref.name": tag,
	}
	layout.add("index.json", asJSON(indexOf(named)))
	layout.add("manifest.json", asJSON([]dockerEntry{forDocker}))
	layout.add("oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`))
	return layout.asTar()
}

func indexOf(manifests ...descriptor) index {
	return index{SchemaVersion: 2, MediaType: indexType, Manifests: manifests}
}

func dockerEntryOf(image manifest) dockerEntry {
	entry := dockerEntry{Config: image.Config.path(), RepoTags: []string{imageName}}
	for _, layer := range image.Layers {
		entry.Layers = append(entry.Layers, layer.path())
	}
	return entry
}

// addImage adds the blobs of one processor's image. All have the first layer in common.
func (t tree) addImage(version string, p program, base tree) (manifest, error) {
	image := manifest{SchemaVersion: 2, MediaType: manifestType}
	config := imageConfig{Created: packedAt, Config: startCaddy(version)}
	config.platform = platform{OS: "linux", Architecture: p.processor}
	config.RootFS.Type = "layers"
	own := tree{caddyPath: {mode: 0o755, data: p.binary}}
	own.add(noticesPath, p.notices)
	for _, files := range []tree{base, own} {
		layer, err := files.asTar()
		if err != nil {
			return manifest{}, err
		}
		var packed bytes.Buffer
		compressor := gzip.NewWriter(&packed)
		_, err = compressor.Write(layer)
		if err := errors.Join(err, compressor.Close()); err != nil {
			return manifest{}, err
		}
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, digestOf(layer))
		image.Layers = append(image.Layers, t.addBlob(layerType, packed.Bytes()))
	}
	image.Config = t.addBlob(configType, asJSON(config))
	return image, nil
}

func startCaddy(version string) runConfig {
	return runConfig{
		// A number, since Kubernetes cannot tell that a name is not root's.
		User:         fmt.Sprintf("%d:%[1]d", caddyUser),
		WorkingDir:   "/data",
		Entrypoint:   []string{"/" + caddyPath},
		Cmd:          []string{"run", "--config", "/etc/caddy/Caddyfile"},
		Env:          []string{"PATH=/usr/bin", "XDG_DATA_HOME=/data", "XDG_CONFIG_HOME=/config"},
		ExposedPorts: map[string]struct{}{"8080/tcp": {}},
		Volumes:      map[string]struct{}{"/data": {}, "/config": {}},
		Labels: map[string]string{
			"org.opencontainers.image.title": "caddy-parse-mcp", "org.opencontainers.image.version": version,
		},
	}
}

func (t tree) addBlob(mediaType string, data []byte) descriptor {
	blob := descriptor{MediaType: mediaType, Digest: digestOf(data), Size: len(data)}
	t.add(blob.path(), data)
	return blob
}

func digestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

func asJSON(value any) []byte {
	encoded, _ := json.Marshal(value) // These are plain structs.
	return encoded
}
