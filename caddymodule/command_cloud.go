package caddymodule

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/parse-mcp/caddy-parse-mcp/internal/cloudcode"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
)

const cloudFlag = "cloud"

// scanCloudCode reads the folder that --cloud names, and returns nil without that flag. The main
// file, which Parse Server's cloud option names, stands for its folder.
func scanCloudCode(cmd *cobra.Command) (*cloudcode.Findings, error) {
	flag := cmd.Flags().Lookup(cloudFlag)
	if !flag.Changed {
		return nil, nil
	}
	folder := flag.Value.String()
	info, err := os.Stat(folder)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no folder %q: name the one with the app's Cloud Code, such as ./cloud", folder)
	}
	if err != nil {
		return nil, option.In("--cloud", err)
	}
	if !info.IsDir() {
		folder = filepath.Dir(folder)
	}
	found, err := cloudcode.Scan(cmd.Context(), os.DirFS(folder))
	return found, option.In("--cloud", err)
}
