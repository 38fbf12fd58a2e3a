#set document(title: [$title$])
#set page(paper: "a4", margin: (x: 2.5cm, y: 2.3cm), numbering: "1")
// Hyphens and ligatures would alter the names that users gave.
#set text(size: $if(supplement)$10pt$else$10.5pt$endif$, lang: "en", hyphenate: false, ligatures: false)
#set par(justify: true, leading: 0.6em, spacing: 1em)
#set list(spacing: 0.8em)
#show heading: set block(above: 1.4em, below: 0.8em)
#show heading.where(level: 1): set text(size: 13pt)
#show heading.where(level: 2): set text(size: 11pt)
#show link: set text(fill: rgb("#004a77"))
#show <refs>: set text(size: 9pt)
#show <refs>: set par(justify: false)
#show <refs>: set block(spacing: 0.75em)
#let abstract(body) = place(top + left, float: true, clearance: 1.8em, pad(x: 1cm, text(size: 10pt, body)))
#let horizontalrule = line(length: 100%, stroke: 0.4pt)

// The captions come numbered. Floating keeps the pages full.
#set figure(numbering: none, placement: auto)
#show figure.where(kind: table): set figure.caption(position: top)
#show figure.caption: it => block(sticky: it.position == top, width: 100%, {
  set text(size: 9pt)
  set par(leading: 0.5em)
  align(left, it.body)
})

#set table(stroke: none, inset: (x: 4pt, y: 2.6pt))
#set table.hline(stroke: 0.4pt)
#show table.cell.where(y: 0): set text(weight: "bold")

// A table that is too long for one page stays in the text, and repeats its header.
// A wide one hangs over into the margins.
#let tabular(size, long, overhang, body) = {
  set figure(placement: if long { none } else { auto })
  show figure: set block(breakable: long)
  show table: it => {
    set text(size: size, number-width: "tabular")
    set par(justify: false, leading: 0.45em)
    pad(x: -overhang, block(stroke: (y: 0.7pt), inset: (y: 1.5pt), it))
  }
  body
}

#place(top + center, float: true, clearance: 1.6em)[
  #set par(justify: false)
  #text(size: 17pt, weight: "bold")[$title$]
$if(author)$

  #text(size: 11.5pt)[$for(author)$$author$$sep$, $endfor$]
$endif$
]

$body$
