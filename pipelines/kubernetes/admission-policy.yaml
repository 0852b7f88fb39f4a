# RBAC cannot narrow `patch` to some fields. This policy does, on Kubernetes 1.30 or later.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hearank-own-marks-only
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes]
  matchConditions:
    - name: by-hearank
      expression: request.userInfo.username == 'system:serviceaccount:hearank:hearank'
  variables:
    - name: pairs
      expression: >-
        [[object.metadata.?labels.orValue({}), oldObject.metadata.?labels.orValue({})],
         [object.metadata.?annotations.orValue({}), oldObject.metadata.?annotations.orValue({})]]
    - name: otherTaints
      expression: >-
        [object, oldObject].map(node, node.spec.?taints.orValue([]).filter(taint,
          taint.key != 'hearank/risky' || taint.effect != 'PreferNoSchedule'))
  validations:
    - message: hearank may change only the labels and annotations under hearank/
      expression: >-
        variables.pairs.all(pair, pair.all(side, side.all(key,
          key.startsWith('hearank/') || (key in pair[0] && key in pair[1] && pair[0][key] == pair[1][key]))))
    - message: hearank may change only its own PreferNoSchedule taint
      expression: variables.otherTaints[0] == variables.otherTaints[1]
    - message: hearank may not cordon or uncordon
      expression: object.spec.?unschedulable.orValue(false) == oldObject.spec.?unschedulable.orValue(false)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: hearank-own-marks-only
spec:
  policyName: hearank-own-marks-only
  validationActions: [Deny]
