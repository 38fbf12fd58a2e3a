# The document comes as Pandoc's tree, after Quarto's own filters, so no text is taken for a shortcode.
filters:
  - at: post-finalize
    path: document.lua
syntax-highlighting: none
shift-heading-level-by: 0
format:
  html:
    template: template.html
    css: style.css
    theme: none
    minimal: true
    embed-resources: true
    toc: true
    toc-depth: 1
    # The default would load MathJax from the network.
    html-math-method: mathml
    format-links: false
  typst:
    template: template.typ
  docx:
    reference-doc: reference.docx
