package perf

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"
)

func TestPercentilesAreGoodToOnePercent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.Int64Range(0, int64(time.Hour)), 1, 300).Draw(t, "values")
		var h histogram
		for _, v := range values {
			h.add(time.Duration(v))
		}
		slices.Sort(values)
		for _, p := range []int{50, 99, 100} {
			want := float64(values[(len(values)*p+99)/100-1])
			assert.InDelta(t, want, float64(h.percentile(int64(p))), want/100)
		}
	})
}
