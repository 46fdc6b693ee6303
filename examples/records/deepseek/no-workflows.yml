# A patch is a list of changes to the profile's plugin rows.
- id: tool-workflow
  disabled: true
