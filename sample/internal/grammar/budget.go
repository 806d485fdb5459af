package grammar

import "math"

// A budget bounds the length of a text whose rules form a finite automaton, without a copy of the rules for
// each length. It is a frame below those rules, whose count says how much has been spent.

// Budget matches body, in which Spending may match up to limit times.
func Budget(body *Expr, limit int) *Expr {
	return Sequence(body, &Expr{kind: kindRepeat, parts: []*Expr{never}, max: int32(limit)})
}

// never matches nothing, but unlike an empty choice it keeps its slot.
var never = Token(noToken)

const noToken = math.MinInt32

// Spending matches body, which is never empty, for one unit of a budget, if reserve more units are then left.
// Between the Budget and this, each rule must be called as the last term of an alternative.
func Spending(body *Expr, reserve int) *Expr {
	return &Expr{kind: kindRepeat, parts: []*Expr{body}, min: 1, max: 1, cost: int32(1 + reserve)}
}

// spend takes one unit from those of the budgets that have cost units left. It is nil if none has.
func (s *store) spend(budgets *stacks, cost int32) *stacks {
	var left []frame
	for _, budget := range budgets.tops {
		if cost <= s.slots[budget.slot].max-budget.count {
			budget.count++
			left = append(left, budget)
		}
	}
	if left == nil {
		return nil
	}
	return s.merge(left)
}
