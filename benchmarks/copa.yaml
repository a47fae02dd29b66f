prompt: "{{prompt}}"
select:
  options: "{{options}}"
  domain: "{{domain}}"
