package verbs_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheCoreLinksOnlyUUIDAndSys(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}",
		".", "../registry", "../drivers/rxe")
	out, err := list.Output()
	require.NoError(t, err)
	modules := slices.Compact(slices.Sorted(strings.FieldsSeq(string(out))))
	assert.Subset(t, []string{"github.com/google/uuid", "golang.org/x/sys"}, modules)
	assert.Contains(t, modules, "github.com/google/uuid")
}

func TestApplicationsNeedNoConstantOfPackageDriver(t *testing.T) {
	constants := func(dir string) (names []string) {
		for _, name := range must(filepath.Glob(dir + "/*.go")) {
			for _, decl := range must(parser.ParseFile(token.NewFileSet(), name, nil, 0)).Decls {
				if decl, ok := decl.(*ast.GenDecl); ok && decl.Tok == token.CONST {
					for _, spec := range decl.Specs {
						names = append(names, spec.(*ast.ValueSpec).Names[0].Name)
					}
				}
			}
		}
		return names
	}
	ours := constants(".")
	missing := slices.DeleteFunc(constants("driver"), func(name string) bool { return !token.IsExported(name) || slices.Contains(ours, name) })
	assert.ElementsMatch(t, []string{"FlagFence", "FlagSignaled", "FlagSolicited", "FlagInline", "MemoryPrivate", "MemoryShared", "MemoryDMABuf"}, missing)
}
