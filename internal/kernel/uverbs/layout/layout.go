// Package layout checks Go structs and constants against C headers, for tests.
// It needs a C compiler, so its callers sit behind the ctools build tag.
//
//	layout.Check(t, layout.Spec{
//		Headers:   []string{"rdma/rdma_user_rxe.h"},
//		Structs:   []any{mminfo{}},
//		Constants: map[string]uint64{"RXE_NETWORK_TYPE_IPV4": networkIPv4},
//	})
//
// A struct names its C counterpart in a tag on its first field:
//
//	_ structs.HostLayout `c:"mminfo"`
//
// A field matches the C member of the same name, ignoring case and underscores,
// or the member that its own c tag names, such as "wr.rdma.rkey". Blank fields
// are padding, and are checked only through their neighbours and the size.
package layout

import (
	"context"
	"fmt"
	"os/exec"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

// Spec says what to compare.
type Spec struct {
	Headers   []string
	Structs   []any             // a value of each type
	Constants map[string]uint64 // by C expression
}

// Check fails the test if any size, offset or constant differs from C's.
func Check(t testing.TB, spec Spec) {
	t.Helper()
	if err := Compare(t.Context(), spec); err != nil {
		t.Fatal(err)
	}
}

// Compare returns an error that lists the differences, or nil.
func Compare(ctx context.Context, spec Spec) error {
	var src strings.Builder
	src.WriteString("#include <stddef.h>\n")
	for _, header := range spec.Headers {
		fmt.Fprintf(&src, "#include <%s>\n", header)
	}
	declarations, err := compile(ctx, src.String(), "-E", "-P")
	if err != nil {
		return err
	}
	assert := func(expr string, want uint64) {
		fmt.Fprintf(&src, "_Static_assert((%s) == %dULL, \"in Go, %s is %d\");\n", expr, want, expr, want)
	}
	for _, v := range spec.Structs {
		typ := reflect.TypeOf(v)
		name := typ.Field(0).Tag.Get("c")
		members := membersOf(declarations, name)
		if members == nil {
			return fmt.Errorf("layout: %v: the headers define no struct %q", typ, name)
		}
		assert(fmt.Sprintf("sizeof(struct %s)", name), uint64(typ.Size()))
		for field := range typ.Fields() {
			if field.Name == "_" {
				continue
			}
			member := field.Tag.Get("c")
			if member == "" {
				member = members[fold(field.Name)]
			}
			if member == "" {
				return fmt.Errorf("layout: struct %s has no member like %v.%s", name, typ, field.Name)
			}
			assert(fmt.Sprintf("offsetof(struct %s, %s)", name, member), uint64(field.Offset))
			assert(fmt.Sprintf("sizeof(((struct %s *)0)->%s)", name, member), uint64(field.Type.Size()))
		}
	}
	for expr, want := range spec.Constants {
		assert(expr, want)
	}
	_, err = compile(ctx, src.String(), "-fsyntax-only")
	return err
}

func compile(ctx context.Context, src string, flags ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "gcc", append(flags, "-x", "c", "-")...)
	cmd.Stdin = strings.NewReader(src)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("layout: gcc: %w\n%s", err, out)
	}
	return string(out), nil
}

var token = regexp.MustCompile(`\w+|[{}]`)

// membersOf returns the identifiers in the body of a struct, by their folded names.
func membersOf(declarations, name string) map[string]string {
	at := regexp.MustCompile(`struct\s+` + regexp.QuoteMeta(name) + `\s*\{`).FindStringIndex(declarations)
	if at == nil {
		return nil
	}
	members := map[string]string{}
	for rest, depth := declarations[at[1]:], 1; depth > 0; {
		span := token.FindStringIndex(rest)
		switch word := rest[span[0]:span[1]]; word {
		case "{":
			depth++
		case "}":
			depth--
		default:
			members[fold(word)] = word
		}
		rest = rest[span[1]:]
	}
	return members
}

func fold(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }
