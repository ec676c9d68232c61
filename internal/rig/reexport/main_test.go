package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var directive = regexp.MustCompile(`(?m)^//go:generate go run \.\./internal/rig/reexport (.*)$`)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	files, err := filepath.Glob("../../../*/" + output)
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		dir := filepath.Dir(file)
		source, err := os.ReadFile(filepath.Join(dir, "values.go"))
		require.NoError(t, err)
		names := directive.FindSubmatch(source)
		require.NotNil(t, names, "%s/values.go has no directive", dir)

		want, err := generate(dir, filepath.Base(dir), strings.Fields(string(names[1])))
		require.NoError(t, err)
		got, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.True(t, string(want) == string(got), "run go generate ./%s", filepath.Base(dir))
	}
}

func TestAnAliasShowsItsFieldsAndBringsTheirTypes(t *testing.T) {
	text, err := generate("../../../verbs", "verbs", []string{"WC"})
	require.NoError(t, err)
	assert.Regexp(t, `//\t +Status +Status\n`, string(text))
	assert.Contains(t, string(text), "//\tfunc (wc WC) Err() error\n")
	assert.Contains(t, string(text), "type Status = driver.Status\n")
	assert.Regexp(t, `StatusFlushed +Status = driver.StatusFlushed`, string(text))
	assert.NotContains(t, string(text), "DeviceAttr")

	_, err = generate("../../../verbs", "verbs", []string{"Wc"})
	assert.ErrorContains(t, err, "no type or untyped constant Wc")
}
