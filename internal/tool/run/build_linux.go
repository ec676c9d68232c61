package run

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

// compilerVariables are the user's settings that both libraries are built with.
var compilerVariables = []string{"CC", "CGO_CPPFLAGS", "CGO_CFLAGS", "CGO_LDFLAGS"}

// A toolchain builds the libraries.
type toolchain struct {
	source tree
	goPath string
	cc     []string // the C compiler and its first arguments
}

// findToolchain returns an error that names all the tools that are missing.
func findToolchain(source tree) (builder, error) {
	var missing []string
	goPath, err := exec.LookPath("go")
	if err != nil {
		missing = append(missing, "Go is not in $PATH: install it from https://go.dev/dl")
	}
	cc, err := findCompiler()
	if err != nil {
		missing = append(missing, err.Error())
	}
	if len(missing) > 0 {
		return nil, cannotBuild(missing...)
	}
	return toolchain{source, goPath, cc}.build, nil
}

func findCompiler() ([]string, error) {
	if cc := splitWords(os.Getenv("CC")); len(cc) > 0 {
		path, err := exec.LookPath(cc[0])
		if err != nil {
			return nil, fmt.Errorf("the C compiler that $CC names, %s, is not there: install it, or unset CC", cc[0])
		}
		if strings.Contains(cc[0], "/") {
			cc[0], err = filepath.Abs(path) // the build runs in another directory
		}
		return cc, err
	}
	for _, name := range []string{"gcc", "cc", "clang"} {
		if _, err := exec.LookPath(name); err == nil {
			return []string{name}, nil
		}
	}
	return nil, errors.New("there is no C compiler in $PATH: apt install gcc libc6-dev libibverbs-dev, or dnf install gcc rdma-core-devel")
}

// cannotBuild returns the error for things that the build needs, each with its remedy.
func cannotBuild(missing ...string) error {
	return fmt.Errorf("cannot build the libraries that programs need:\n  %s\n"+
		"The release archive for amd64 has them ready-made, for glibc 2.34 or later. Or run\n"+
		"'verbena run --install DIR --env' where they can be built, copy DIR here, and set what it prints", strings.Join(missing, "\n  "))
}

// word matches an argument as the go command reads them in CC and CGO_CFLAGS:
// quotes count only around a whole one.
var word = regexp.MustCompile(`"([^"]*)"|'([^']*)'|(\S+)`)

func splitWords(s string) []string {
	var words []string
	for _, match := range word.FindAllStringSubmatch(s, -1) {
		words = append(words, cmp.Or(match[1:]...))
	}
	return words
}

func (t toolchain) build(ctx context.Context, work string) error {
	if err := t.source.extract(filepath.Join(work, "src")); err != nil {
		return err
	}
	if err := t.buildPreload(ctx, work); err != nil {
		return err
	}
	return t.buildEngine(ctx, work)
}

var missingHeader = regexp.MustCompile(`fatal error: '?([\w/.-]+\.h)'?(?:: No such file| file not found)`)

// The headers have no version number, so oldHeader matches a type that old ones lack.
var oldHeader = regexp.MustCompile(`incomplete type 'struct ibv_gid_entry'`)

func (t toolchain) buildPreload(ctx context.Context, work string) error {
	args := slices.Concat(
		t.cc,
		[]string{"-shared", "-fPIC", "-O2", "-D_GNU_SOURCE", "-Wfatal-errors"},
		splitWords(os.Getenv("CGO_CPPFLAGS")),
		splitWords(os.Getenv("CGO_CFLAGS")),
		[]string{"-o", filepath.Join(work, preloadFile)},
		t.source.filter(preloadDir+"/", ".c").names,
		[]string{"-Wl,-soname," + preloadFile, "-Wl,--version-script=" + preloadDir + "/symbols.map"},
		splitWords(os.Getenv("CGO_LDFLAGS")),
		[]string{"-ldl", "-pthread", "-fno-lto"}, // LTO would call the loader's constructor without its arguments
	)
	_, err := runTool(ctx, work, nil, args...)
	return explainMissingHeader(err)
}

// explainMissingHeader replaces a compiler's complaint about a header with the remedy.
func explainMissingHeader(err error) error {
	if err == nil {
		return nil
	}
	if oldHeader.MatchString(err.Error()) {
		return cannotBuild("the headers of libibverbs are too old: install those of rdma-core 39 or later, or add -I to CGO_CFLAGS")
	}
	match := missingHeader.FindStringSubmatch(err.Error())
	if match == nil {
		return err
	}
	remedy := "apt install libc6-dev, or dnf install glibc-devel"
	if dir := filepath.Dir(match[1]); dir == "infiniband" || dir == "rdma" {
		remedy = "apt install libibverbs-dev, or dnf install rdma-core-devel, or add -I to CGO_CFLAGS"
	}
	return cannotBuild(fmt.Sprintf("the header %s is missing: %s", match[1], remedy))
}

func (t toolchain) buildEngine(ctx context.Context, work string) error {
	if err := t.giveEngineItsHeaders(filepath.Join(work, "src", engineDir)); err != nil {
		return err
	}
	// What the user has set for other builds, also with "go env -w", must not apply.
	// An empty value would not override that file.
	env := []Variable{
		{"GOFLAGS", "-mod=readonly"}, {"GOWORK", "off"}, {"GO111MODULE", "on"}, {"GOEXPERIMENT", ""},
		{"GOOS", "linux"}, {"GOARCH", runtime.GOARCH}, {"GOAMD64", "v1"}, {"GOARM64", "v8.0"},
		{"CGO_ENABLED", "1"}, {"CC", `"` + strings.Join(t.cc, `" "`) + `"`}, {"GOTMPDIR", work},
	}
	if flags := os.Getenv("CGO_CFLAGS"); flags != "" {
		env = append(env, Variable{"CGO_CFLAGS", "-O2 " + flags}) // it replaces Go's default
	}
	// Without a home, Go's caches last as long as this build.
	if !t.hasCache(ctx, work, "GOCACHE") {
		env = append(env, Variable{"GOCACHE", filepath.Join(work, "go-build")})
	}
	if !t.hasCache(ctx, work, "GOMODCACHE") {
		env = append(env, Variable{"GOPATH", filepath.Join(work, "go")}, Variable{"GOMODCACHE", filepath.Join(work, "go/pkg/mod")})
	}
	_, err := runTool(ctx, work, env, t.goPath, "build", "-buildmode=c-shared", "-tags=ibverbs,netgo,osusergo",
		"-trimpath", "-buildvcs=false", "-ldflags=-w", "-o", filepath.Join(work, engineFile), "./"+engineDir)
	return explainMissingHeader(err)
}

// includeFlag is how the engine finds the headers in a checkout.
const includeFlag = "-I${SRCDIR}/../preload"

// giveEngineItsHeaders copies them into the extracted package, and removes includeFlag.
// Go's build cache notices changes only in a package's own directory. And the flag
// expands to a temporary path, so no two builds would share their work or their bytes.
func (t toolchain) giveEngineItsHeaders(dir string) error {
	for _, name := range slices.Concat(t.source.filter(preloadDir+"/", ".h").names, t.source.filter(engineDir+"/", ".go").names) {
		text, err := fs.ReadFile(t.source.files, name)
		if err != nil {
			return err
		}
		text = bytes.ReplaceAll(text, []byte(includeFlag), nil)
		if err := os.WriteFile(filepath.Join(dir, filepath.Base(name)), text, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// hasCache reports whether Go can use the directory that its variable names.
func (t toolchain) hasCache(ctx context.Context, work, variable string) bool {
	// An older Go can answer this without fetching the toolchain that go.mod asks for.
	env := []Variable{{"GOTOOLCHAIN", "local"}, {"GOFLAGS", "-mod=readonly"}, {"GOWORK", "off"}, {"GOEXPERIMENT", ""}}
	output, err := runTool(ctx, work, env, t.goPath, "-C", "/", "env", variable)
	dir := strings.TrimSpace(output)
	if err != nil || !filepath.IsAbs(dir) {
		return false
	}
	// Modules that are already there need only be read.
	if variable == "GOMODCACHE" && isDir(filepath.Join(dir, "golang.org/x")) {
		return true
	}
	return checkCreatable(dir) == nil
}

// runTool runs a command in the extracted source, and returns its standard output.
// Its temporary files go below work, so that a killed build leaves none elsewhere.
func runTool(ctx context.Context, work string, env []Variable, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir = filepath.Join(work, "src")
	cmd.Env = environWith(append(env,
		Variable{"PWD", cmd.Dir},
		Variable{"TMPDIR", work},
		Variable{"LC_ALL", "C"}, // for missingHeader
		Variable{"LD_PRELOAD", strings.Join(slices.DeleteFunc(preloaded(), isLibibverbs), ":")},
	))
	cmd.WaitDelay = time.Second // the compilers of a killed go command hold its pipes
	var stderr strings.Builder
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if err != nil {
		return "", fmt.Errorf("cannot build the libraries that programs need: %s: %w\n%s", args[0], err, strings.TrimSpace(stderr.String()))
	}
	return string(output), nil
}
