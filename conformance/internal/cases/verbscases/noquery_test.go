package verbscases_test

import (
	"errors"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/verbena/verbena/conformance/internal/suite"
	"github.com/verbena/verbena/verbs/driver"
)

// MANA cannot query a QP, which is no reason for any other case to fail.
func TestADeviceThatCannotQueryAQPFailsNoCase(t *testing.T) {
	likeMANA := inTable(func(table *driver.Table) {
		table.QueryQP = func(driver.Handle) (driver.QPAttr, error) { return driver.QPAttr{}, errors.ErrUnsupported }
	})
	env := &suite.Env{Device: likeMANA(open(t, "rxe:")), Seed: 1}
	aboutStates := regexp.MustCompile(`^(qp|flush|state/attribute)`)
	count := map[suite.Status]int{}
	for _, c := range cases() {
		if aboutStates.MatchString(c.ID) {
			result := suite.Run(t.Context(), env, c)
			assert.NotEqual(t, suite.Failed, result.Status, "%s: %s", c.ID, result.Message)
			count[result.Status]++
		}
	}
	assert.NotZero(t, count[suite.Skipped])
	assert.Greater(t, count[suite.Passed], count[suite.Skipped])
}
