//go:build ctools && linux

package layout_test

import (
	"structs"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/kernel/uverbs/layout"
)

func TestDifferencesAreFound(t *testing.T) {
	type right struct {
		_            structs.HostLayout `c:"ib_uverbs_sge"`
		Addr         uint64
		Length, Lkey uint32
	}
	type swapped struct {
		_            structs.HostLayout `c:"ib_uverbs_sge"`
		Addr         uint64
		Lkey, Length uint32
	}
	type narrow struct {
		_      structs.HostLayout `c:"ib_uverbs_sge"`
		Addr   uint64
		Length uint16
	}
	type short struct {
		_    structs.HostLayout `c:"ib_uverbs_sge"`
		Addr uint64
	}
	type misnamed struct {
		_       structs.HostLayout `c:"ib_uverbs_sge"`
		Address uint64
	}
	headers := []string{"rdma/ib_user_verbs.h"}
	layout.Check(t, layout.Spec{Headers: headers, Structs: []any{right{}}})
	for want, spec := range map[string]layout.Spec{
		"lkey) is 8":                     {Structs: []any{swapped{}}},
		"length) is 2":                   {Structs: []any{narrow{}}},
		"ib_uverbs_sge) is 8":            {Structs: []any{short{}}},
		"no member like":                 {Structs: []any{misnamed{}}},
		"IB_USER_VERBS_ABI_VERSION is 5": {Constants: map[string]uint64{"IB_USER_VERBS_ABI_VERSION": 5}},
	} {
		spec.Headers = headers
		require.ErrorContains(t, layout.Compare(t.Context(), spec), want)
	}
}
