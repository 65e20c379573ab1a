package conditions

import machinev1 "github.com/openshift/api/machine/v1beta1"

// TemplateValid says whether all that a MachineSet's template names exists.
const TemplateValid machinev1.ConditionType = "TemplateValid"

// The reasons of TemplateValid, when it is True, False and Unknown.
const (
	TemplateResolves  = "TemplateResolves"
	TemplateBroken    = "TemplateBroken"
	TemplateUnchecked = "TemplateUnchecked"
)
