package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"context"
	"encoding/pem"
	"fmt"
	"io/fs"
	"maps"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	caddyPath   = "usr/bin/caddy"
	noticesPath = "usr/share/doc/caddy-parse-mcp/" + noticesFile
	// caddyUser is also its group. It is the id that distroless images use.
	caddyUser = 65532
)

// A tree holds files by their paths. Unlike an fs.FS, it can give them an owner.
type tree map[string]treeFile

type treeFile struct {
	isFolder bool
	mode     int64
	owner    int
	data     []byte
}

// add adds a file that is root's, and that anyone may read.
func (t tree) add(name string, data []byte) { t[name] = treeFile{mode: 0o644, data: data} }

// asTar adds the folders that the files need. The same tree always gives the same bytes.
func (t tree) asTar() ([]byte, error) {
	all := tree{}
	for name := range t {
		for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
			all[folder] = treeFile{isFolder: true, mode: 0o755}
		}
	}
	maps.Copy(all, t)
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		file := all[name]
		header := &tar.Header{
			Name: name, Mode: file.mode, Uid: file.owner, Gid: file.owner,
			Size: int64(len(file.data)), ModTime: packedAt,
		}
		if file.isFolder {
			header.Name += "/"
		}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(file.data); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return packed.Bytes(), err
}

// baseFiles are all of the image but a program. They come from Go and go.mod, and not from this machine's system.
func baseFiles(ctx context.Context) (tree, error) {
	files := tree{
		"data":      {isFolder: true, mode: 0o750, owner: caddyUser},
		"config":    {isFolder: true, mode: 0o750, owner: caddyUser},
		"etc/caddy": {isFolder: true, mode: 0o755},
		"tmp":       {isFolder: true, mode: 0o1777},
	}
	files.add("etc/passwd", fmt.Appendf(nil, "root:x:0:0::/:\ncaddy:x:%d:%[1]d::/data:\n", caddyUser))
	files.add("etc/group", fmt.Appendf(nil, "root:x:0:\ncaddy:x:%d:\n", caddyUser))
	files.add("etc/ssl/certs/ca-certificates.crt", authorities())
	return files, files.addTimeZones(ctx)
}

// authorities are Mozilla's. One that is trusted only in part is left out, since PEM cannot say so.
func authorities() (certificates []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			block := &pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate}
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	return certificates
}

func (t tree) addTimeZones(ctx context.Context) error {
	root, err := goRoot(ctx)
	if err != nil {
		return err
	}
	zones, err := zip.OpenReader(filepath.Join(root, "lib", "time", "zoneinfo.zip"))
	if err != nil {
		return err
	}
	defer zones.Close()
	for _, zone := range zones.File {
		data, err := fs.ReadFile(zones, zone.Name)
		if err != nil {
			return err
		}
		t.add("usr/share/zoneinfo/"+zone.Name, data)
	}
	return nil
}

func goRoot(ctx context.Context) (string, error) {
	printed, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	return strings.TrimSpace(string(printed)), err
}
