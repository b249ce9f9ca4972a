# As in ../nvidia/ratings.yaml, and as unchecked. Exporters add words to these names, so a word of the name tells the card.
- {watts: 300, megahertz: 1700, words: [MI210]}
- {watts: 750, megahertz: 2100, words: [MI300X, G30211]}
- {watts: 760, megahertz: 2100, words: [MI300A]}
- {watts: 1000, megahertz: 2100, words: [MI325X]}
- {watts: 1000, megahertz: 2200, words: [MI350X]}
- {watts: 1400, megahertz: 2400, words: [MI355X]}
